"""Finding the windows that are most like an example."""

from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import mne
import numpy as np

from ..utils.checks import check_count, listing
from ..utils.docs import fill_doc
from ..windows.conditions import SLACK_SECONDS
from ..windows.epochs import event_times
from .joining import check_comparable
from .ranking import Ranking

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .embeddings import Embeddings

SAMPLED_VALUES, CACHED_VALUES = 2**22, 2**17
MAX_PLOTTED = 12


@dataclass(frozen=True, eq=False, repr=False)
class Matches(Ranking):
    """The windows that :meth:`Embeddings.search` found, the most similar first.

    Attributes
    ----------
    columns : dict of arrays
        For each match, its ``row`` in the searched embeddings, its ``onset``, its ``similarity``
        from -1 to 1, and any labels such as ``file``. Take a column as ``matches["onset"]``.
    embeddings : Embeddings
        The embeddings of the matches.

    See Also
    --------
    mne_luna.Embeddings.search
    mne_luna.Ranking

    Examples
    --------
    Find the three windows that are most similar to the first one:

    >>> matches = mne_luna.embed(raw, "mini").search(0, k=3)
    >>> len(matches.to_annotations())
    3
    >>> fig = matches.plot(raw)
    """

    embeddings: "Embeddings"

    def to_annotations(
        self, raw: mne.io.BaseRaw | None = None, *, file: str | None = None
    ) -> mne.Annotations:
        """Convert the matches in one recording to annotations.

        Parameters
        ----------
        raw : mne.io.Raw | None
            The recording. Needed only if Epochs were embedded, to convert their event times.
        file : str | None
            The recording's name in the column ``file``. Needed only if several were searched.

        Returns
        -------
        annotations : mne.Annotations
            An annotation called "match" for each window, with the similarity in its ``extras``.

        See Also
        --------
        mne_luna.Matches.plot
        """
        emb = self.embeddings
        if file is None and len(emb.sources) == 1:
            (file,) = emb.sources
        if file not in emb.sources:
            raise ValueError(f"file= must say which recording is meant: {listing(emb.sources)}.")
        rows, first_time = np.flatnonzero(emb.files == file), 0.0
        if emb.sources[file]["epochs"]:
            if raw is None:
                raise ValueError("These rows were Epochs. Pass the Raw that they were cut from.")
            first_time = raw.first_time
        extras: Any = [{"similarity": x} for x in self["similarity"][rows].tolist()]
        starts = emb.onsets[rows] + emb.times[0, 0] - first_time
        return mne.Annotations(starts, emb.provenance["duration"], "match", extras=extras)

    @fill_doc
    def plot(
        self, inst: Any = None, *, axes: "Sequence[Axes] | None" = None, show: bool = True
    ) -> "Figure":
        """Plot the EEG of the first twelve matches.

        Parameters
        ----------
        inst : mne.io.Raw | mne.Epochs | dict | None
            The data that were embedded, or a dict with the data of each ``file``. Not needed for a
            folder from :func:`embed_files`, whose recordings are read from their original paths.

        Returns
        -------
        fig : matplotlib.figure.Figure
            The figure.

        See Also
        --------
        mne_luna.Matches.to_annotations
        """
        from ..viz.matches import plot_excerpts  # Matplotlib is slow to import

        emb, excerpts = self.embeddings, []
        files = emb.files[:MAX_PLOTTED].tolist()
        opened = {file: _opened(emb, file, inst) for file in dict.fromkeys(files)}
        for row, file in enumerate(files):
            picks, onset = emb.sources[file].get("channels", "eeg"), emb.onsets[row]
            title = f"{onset:g} s, similarity {self['similarity'][row]:.2f}"
            excerpts.append((file, title, _excerpt(opened[file], picks, onset, emb.times)))
        return plot_excerpts(excerpts, axes, show)


def search(emb: "Embeddings", example: Any, k: int) -> Matches:
    """Return the ``k`` rows with the highest cosine to the examples, of z-scored features."""
    check_count("k", k)
    taken: dict[str, list[float]] = defaultdict(list)
    if isinstance(example, np.ndarray | list) and np.asarray(example).dtype.kind == "f":
        vectors = np.asarray(example, np.float32)
        if (
            emb.shape[1:] not in (vectors.shape, vectors.shape[1:])
            or not np.isfinite(vectors).all()
        ):
            raise ValueError(
                f"An example must be finite, of shape {emb.shape[1:]}: got {vectors.shape}."
            )
    else:
        example = example if isinstance(example, type(emb)) else emb.select(example)
        check_comparable({"the embeddings": emb, "the example": example})
        vectors = example.data
        for file, onset in zip(example.files.tolist(), example.onsets.tolist(), strict=True):
            insort(taken[example.sources[file]["id"]], onset)
    scale = standardised(emb.data)
    query = _unit(_unit(scale(vectors.reshape(-1, *emb.shape[1:]))).mean(0))
    similarity, size = np.empty(len(emb), np.float32), max(1, CACHED_VALUES // len(query))
    for start in range(0, len(emb), size):
        x = scale(emb.data[start : start + size])
        similarity[start : start + size] = np.vecdot(x, query) / np.sqrt(np.vecdot(x, x) + 1e-12)
    rows, files, reach = [], emb.files, emb.provenance["duration"] - SLACK_SECONDS
    for row in _best_first(similarity, 64 * k):
        onsets, onset = taken[emb.sources[files[row]]["id"]], emb.onsets[row]
        if bisect(onsets, onset - reach) == bisect(onsets, onset + reach):
            insort(onsets, onset)
            rows.append(row)
            if len(rows) == k:
                break
    if not rows:
        raise ValueError(
            "Every window overlaps an example, so there is nothing left to find. Use fewer "
            "examples, or search more data."
        )
    columns = emb.describe_rows(np.array(rows)) | {"similarity": similarity[rows].astype(float)}
    return Matches(columns, replace(emb.select(rows), sources=emb.sources))


def standardised(data: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return what flattens rows like these, and gives each feature a mean of 0 and a spread of 1.

    Embeddings share most of their direction, which would make all of them look alike.
    """
    some = data[:: max(1, data.size // SAMPLED_VALUES)]
    centre, spread = some.mean(0), some.std(0)
    factor = 1 / np.where(spread > 0, spread, np.inf)

    def scale(rows: np.ndarray) -> np.ndarray:
        found = rows - centre
        found *= factor
        return found.reshape(len(rows), -1)

    return scale


def _unit(x: np.ndarray) -> np.ndarray:
    return x / (np.linalg.norm(x, axis=-1, keepdims=True) + 1e-12)


def _best_first(values: np.ndarray, n_likely: int) -> Iterator[int]:
    """Yield all places by falling value, sorting the later ones only if they are asked for."""
    order = np.argpartition(-values, min(n_likely, len(values) - 1))
    for part in np.split(order, [n_likely]):
        yield from part[np.lexsort([part, -values[part]])].tolist()


def _opened(emb: "Embeddings", file: str, inst: Any) -> Any:
    """Return the recording that a file's rows were made from."""
    from ..io.search import find_recordings

    if isinstance(inst, Mapping) and file in inst:
        return inst[file]
    if isinstance(inst, mne.io.BaseRaw | mne.BaseEpochs) and len(emb.sources) == 1:
        return inst
    if inst is None and (path := emb.sources[file].get("path")):
        with mne.use_log_level("error"):
            return find_recordings(path)[0].read()
    each = f", in a dict with the keys {listing(np.unique(emb.files).tolist(), MAX_PLOTTED)}"
    raise ValueError(
        "Embeddings do not hold the signals. Pass the Raw or Epochs that you embedded"
        f"{each * (len(emb.sources) > 1)}."
    )


def _excerpt(inst: Any, picks: Any, onset: float, times: np.ndarray) -> mne.Evoked:
    if isinstance(inst, mne.BaseEpochs):
        if not (is_it := np.isclose(event_times(inst), onset, rtol=0)).any():
            raise ValueError(
                f"These Epochs have none at {onset:g} s. Pass those that were embedded."
            )
        data, tmin = inst.get_data(item=is_it.argmax(), verbose="error")[0], inst.tmin
    else:
        start, stop = np.rint((onset + times.ravel()[[0, -1]]) * inst.info["sfreq"]).astype(int)
        data, tmin = inst.get_data(start=start, stop=stop, verbose="error"), times[0, 0]
    return mne.EvokedArray(data, inst.info, tmin, verbose="error").pick(picks)
