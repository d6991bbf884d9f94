"""Embeddings, and their file format."""

import hashlib
import json
import os
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from mne.utils import logger
from numpy.typing import ArrayLike, DTypeLike
from xxhash import xxh3_64_hexdigest

from .. import viz
from ..channels import Channels
from ..io.recording import ENTITIES
from ..io.tables import plain_label
from ..utils.checks import listing
from ..utils.docs import fill_doc
from ..utils.files import RESULT_PLACES, PathLike, atomic_write, check_format_version, read_sidecar
from ..utils.frames import frame_from_dict, frame_to_dict, import_pandas
from ..windows.quality import Quality
from .joining import joined
from .outliers import rank_outliers
from .ranking import Ranking
from .search import Matches, search

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
# What ends the name of a recording's file in a folder from embed_files.
SUFFIX = "_desc-luna_embeddings.npz"

_BY_ROW = "data", "onsets", "events", "annotations"
_ARRAYS = *_BY_ROW, "times"


@dataclass(eq=False, repr=False)
class Embeddings:
    """The embeddings from :func:`embed`, with a row for each epoch or window.

    You can pass this object to NumPy and scikit-learn as an array.

    Attributes
    ----------
    data : array, shape (n_windows, n_features) or (n_windows, n_patches, width)
        The embeddings, as float32.
    onsets : array, shape (n_windows,)
        The time of each row in seconds. For Raw, the start of the window, as in ``raw.times``. For
        Epochs, the event's sample number divided by the Raw's sampling rate, so it includes
        ``raw.first_time``.
    times : array, shape (n_segments, 2)
        The start and end of each time segment or patch, in seconds from the onset.
    events : array, shape (n_windows, 3) | None
        The events of the Epochs. For Raw, an event with id 1 at the start of each window.
    event_id : dict | None
        The event names of the Epochs.
    metadata : pandas.DataFrame | None
        The metadata of the Epochs, with the same rows as ``data``.
    channels : Channels
        The channels that were used and left out. For several recordings, those of the first.
    provenance : dict
        How the embeddings were made: the model, the preprocessing, the options and the software
        versions.
    annotations : array of str, shape (n_windows,) | None
        For Raw, the shortest annotation that covers the middle of each window, or "" if none does.
    entities : dict of arrays, shape (n_windows,)
        After :func:`embed_files`, the "file", "subject", "session", "task", "acquisition" and "run"
        of each row, or "" where it has none.
    sources : dict
        Details of each recording, by its name in ``files``.
    quality : tuple of arrays | None
        The electrode names and their signal quality in each row, as used by :meth:`outliers`.

    See Also
    --------
    mne_luna.embed
    mne_luna.read_embeddings
    mne_luna.concatenate_embeddings

    Examples
    --------
    >>> emb = mne_luna.embed(raw, "mini", window=2)
    >>> len(emb), len(emb.select(annotation="task"))
    (60, 30)
    >>> table = emb.to_data_frame()
    >>> fig = emb.plot(color="annotation")
    """

    data: np.ndarray
    onsets: np.ndarray
    times: np.ndarray
    events: np.ndarray | None
    event_id: dict[str, int] | None
    metadata: "pd.DataFrame | None"
    channels: Channels
    provenance: dict[str, Any]
    annotations: np.ndarray | None = None
    entities: dict[str, np.ndarray] = field(default_factory=dict)
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    quality: Quality | None = None

    def __post_init__(self) -> None:
        if not self.sources:
            # Rows that were selected or saved are known by this to be of one recording.
            rows = np.ascontiguousarray(self.data[:: max(1, len(self) // 64)])
            own = {"epochs": self.annotations is None}
            self.sources = {
                file: {"id": xxh3_64_hexdigest(rows.tobytes() + ascii(file).encode()), **own}
                for file in np.unique(self.files).tolist()
            }

    @property
    def files(self) -> np.ndarray:
        """The name of each row's recording, or "" if the rows come straight from :func:`embed`."""
        return self.entities.get("file", np.broadcast_to("", len(self)))

    @property
    def conditions(self) -> np.ndarray | None:
        """The name of each row's event, if the events have names."""
        if not self.event_id or self.events is None:
            return None
        names = {code: name for name, code in self.event_id.items()}
        return np.array([names.get(code, "") for code in self.events[:, 2].tolist()])

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of ``data``."""
        return self.data.shape

    @property
    def ndim(self) -> int:
        """The number of dimensions of ``data``."""
        return self.data.ndim

    @property
    def dtype(self) -> np.dtype:
        """The type of ``data``."""
        return self.data.dtype

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.data[index]

    def __repr__(self) -> str:
        n_files = len(set(self.entities.get("file", ())))
        origin = f"{n_files} recordings" if n_files > 1 else f"{len(self.channels)} channels"
        return (
            f"<Embeddings | {' × '.join(map(str, self.shape))}, {origin}, "
            f"{self.provenance['duration']:g} s each, {Path(self.provenance['model']).name}>"
        )

    def select(self, rows: Any = None, **labels: Any) -> "Embeddings":
        """Select rows by index or by label, keeping their onsets, labels and metadata.

        Parameters
        ----------
        rows : int | slice | array of int or bool | None
            The rows to keep, in the order wanted; by default, all.
        **labels : str | list
            Keep only the rows with these values, such as ``subject=["01", "02"]``. The keyword can
            be an entity, ``condition``, ``annotation``, or a column of the metadata.

        Returns
        -------
        embeddings : Embeddings
            A copy with the selected rows.

        See Also
        --------
        mne_luna.concatenate_embeddings
        """
        index: Any = (
            rows if isinstance(rows, slice) else slice(None) if rows is None else np.ravel(rows)
        )
        try:
            chosen = np.arange(len(self))[index if np.size(index) else slice(0)]
        except IndexError:
            raise ValueError(
                f"Rows must be whole numbers below {len(self)}, or a boolean mask. To "
                "choose by a label or a time, use select(annotation=...) or a mask of the onsets."
            ) from None
        for name, wanted in labels.items():
            chosen = chosen[self._having(name, wanted)[chosen]]
        if not len(chosen):
            raise ValueError("No row matches this selection. Use fewer criteria.")
        arrays = {k: x[chosen] for k in _BY_ROW if (x := getattr(self, k)) is not None}
        return replace(
            self,
            **arrays,
            metadata=None if self.metadata is None else self.metadata.iloc[chosen].copy(),
            entities={name: column[chosen] for name, column in self.entities.items()},
            sources={file: self.sources[file] for file in np.unique(self.files[chosen]).tolist()},
            quality=self.quality and self.quality._replace(values=self.quality.values[chosen]),
        )

    def search(self, example: Any, *, k: int = 10) -> Matches:
        """Find the windows that are most similar to an example, or to the mean of several.

        Similarity is the cosine between z-scored embeddings. Windows that overlap an example or a
        better match are left out.

        Parameters
        ----------
        example : int | array of int or bool | Embeddings | array of float
            What to look for: indices of rows, embeddings made with the same model and options, or
            an array of feature vectors.
        k : int
            The maximum number of matches.

        Returns
        -------
        matches : Matches
            A table with the onset and similarity of each match, the most similar first.

        See Also
        --------
        mne_luna.Matches
        mne_luna.Embeddings.select
        """
        return search(self, example, k)

    def outliers(self, *, by: str = "recording") -> Ranking:
        """Rank recordings or windows by how much they differ from the others.

        This detects a wrong gain, channels that are flat, noisy, swapped or full of line noise, and
        unusual embeddings.

        Parameters
        ----------
        by : "recording" | "window" | str
            What to rank. It can also be an entity, such as "subject". There must be at least three
            to compare.

        Returns
        -------
        ranking : Ranking
            A table with the most unusual first. It has a ``score``, in robust standard deviations,
            and a ``reason``.

        See Also
        --------
        mne_luna.Ranking
        """
        return rank_outliers(self, by)

    def describe_rows(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns that say whose some rows are and when, as far as any has a value."""
        texts = {name: x[rows] for name, x in self._labels().items()}
        known = {name: x for name, x in texts.items() if (x != "").any()}
        return {"row": rows, **known, "onset": self.onsets[rows]}

    def _labels(self) -> dict[str, np.ndarray]:
        texts = self.entities | {"condition": self.conditions, "annotation": self.annotations}
        return {name: x for name, x in texts.items() if x is not None}

    def _having(self, name: str, wanted: Any) -> np.ndarray:
        """Tell which rows have one of some values in a column."""
        columns = ({} if self.metadata is None else dict(self.metadata)) | self._labels()
        if name not in columns:
            raise ValueError(
                f"There is no {name!r} to select by. Choose among {listing(columns, 20)}."
            )
        column, wanted = np.asarray(columns[name]), np.ravel(np.array(wanted, object)).tolist()
        known = list(dict.fromkeys(column.tolist()))
        if name in ENTITIES:  # where 1 and "sub-01" stand for "01"
            spelled = {plain_label(label): label for label in known}
            wanted = [x if x in known else spelled.get(plain_label(x), x) for x in wanted]
        if absent := [value for value in wanted if value not in known]:
            is_bad = name == "annotation" and str(absent[0]).lower().startswith("bad")
            raise ValueError(
                f"No row has the {name} {listing(absent)}. "
                + (f"Choose among {listing(known, 20)}." if known != [""] else "None has any.")
                + " To keep BAD spans, embed with reject_by_annotation=False." * is_bad
            )
        return np.any([column == value for value in wanted], axis=0)

    @fill_doc
    def plot(
        self,
        *,
        method: str = "pca",
        color: str | ArrayLike | None = None,
        rng: int | np.random.Generator | None = 0,
        axes: "Axes | None" = None,
        show: bool = True,
    ) -> "Figure":
        """Plot the embeddings as points in two dimensions.

        Returns
        -------
        fig : matplotlib.figure.Figure
            The figure.

        See Also
        --------
        mne_luna.viz.plot_embeddings
        """
        return viz.plot_embeddings(self, method=method, color=color, rng=rng, axes=axes, show=show)

    @fill_doc
    def plot_over_time(
        self, *, n_components: int = 3, axes: "Axes | None" = None, show: bool = True
    ) -> "Figure":
        """Plot the principal components of one recording's embeddings over time.

        Returns
        -------
        fig : matplotlib.figure.Figure
            The figure.

        See Also
        --------
        mne_luna.viz.plot_embeddings_over_time
        """
        return viz.plot_embeddings_over_time(self, n_components=n_components, axes=axes, show=show)

    def to_data_frame(self) -> "pd.DataFrame":
        """Convert the embeddings to a table.

        With ``pool=None`` there is a row for each patch, whose start is in the column ``time``. A
        metadata column whose name is already in use gets the prefix ``metadata_``.

        Returns
        -------
        frame : pandas.DataFrame
            The entities, onset, condition, annotation and metadata of each row, followed by its
            features as ``luna_0``, ``luna_1`` and so on.

        See Also
        --------
        mne_luna.Embeddings.save
        """
        pd = import_pandas()
        table = pd.DataFrame({**self.entities, "onset": self.onsets})
        if self.conditions is not None:
            table["condition"] = self.conditions
        if self.annotations is not None and (self.annotations != "").any():
            table["annotation"] = self.annotations
        rows = np.arange(len(self)).repeat(self.shape[1] if self.ndim == 3 else 1)
        table = table.iloc[rows].reset_index(drop=True)
        if self.ndim == 3:
            table["time"] = np.tile(self.times[:, 0], len(self))
        features = pd.DataFrame(self.data.reshape(len(rows), -1)).add_prefix("luna_")
        if self.metadata is None:
            return pd.concat([table, features], axis=1)
        taken = {name: f"metadata_{name}" for name in [*table, *features]}
        metadata = self.metadata.iloc[rows].reset_index(drop=True).rename(columns=taken)
        return pd.concat([table, metadata, features], axis=1)

    @fill_doc
    def save(self, fname: PathLike, *, overwrite: bool = False) -> None:
        """Save the embeddings as an ``.npz`` file, which ``numpy.load`` can also read.

        See Also
        --------
        mne_luna.read_embeddings
        """
        about = {
            "format_version": FORMAT_VERSION,
            "event_id": self.event_id and {k: int(v) for k, v in self.event_id.items()},
            "metadata": None if self.metadata is None else frame_to_dict(self.metadata),
            "channels": self.channels.to_dict(),
            "provenance": self.provenance,
            "sources": self.sources,
        }
        named = {name: getattr(self, name) for name in _ARRAYS}
        arrays: dict[str, Any] = {name: array for name, array in named.items() if array is not None}
        arrays |= {f"entity_{name}": labels for name, labels in self.entities.items()}
        if self.quality:
            arrays["quality_electrodes"], arrays["quality"] = self.quality
        arrays["about"] = np.array(json.dumps(about).encode())
        with atomic_write(fname, overwrite=overwrite) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)


def read_embeddings(fname: PathLike) -> Embeddings:
    """Read embeddings from a file or a folder.

    Parameters
    ----------
    fname : path-like
        A file from :meth:`Embeddings.save`, or a folder from :func:`embed_files`.

    Returns
    -------
    embeddings : Embeddings
        For a folder, the rows of all recordings. ``entities`` gives the file and subject of each.

    See Also
    --------
    mne_luna.Embeddings.save
    mne_luna.embed_files

    Examples
    --------
    >>> mne_luna.embed(epochs, "mini").save("trials.npz")
    >>> len(mne_luna.read_embeddings("trials.npz"))
    60
    """
    path = Path(fname).expanduser()
    if not path.is_dir():
        return _read_file(path)
    if not (files := sorted(file for place in RESULT_PLACES for file in path.glob(place + SUFFIX))):
        raise FileNotFoundError(
            f"{path} has no file like *{SUFFIX}. Pass the whole folder from embed_files."
        )
    by_file = _without_renamed({file: _read_file(file) for file in files})
    for file, part in by_file.items():
        if Path(source := read_sidecar(file).get("Source", "")).is_absolute():
            part.sources = {name: own | {"path": source} for name, own in part.sources.items()}
    return joined({str(file.relative_to(path)): part for file, part in by_file.items()})


def _without_renamed(by_file: dict[Path, Embeddings]) -> dict[Path, Embeddings]:
    """Leave out a result whose source is gone, if a later one has the same rows."""
    latest: dict[object, Path] = {}
    for file in sorted(by_file, key=lambda file: file.stat().st_mtime_ns):
        key = by_file[file].shape, hashlib.sha256(by_file[file].data.tobytes()).digest()
        earlier, latest[key] = latest.get(key), file
        source = Path(read_sidecar(earlier).get("Source", "")) if earlier else Path()
        if earlier and source.is_absolute() and not os.path.lexists(source):
            logger.info(
                f"Leaving out {earlier.name}: its recording was renamed, and is now in {file.name}"
            )
            del by_file[earlier]
    return by_file


def _read_file(fname: Path) -> Embeddings:
    try:
        with fname.open("rb") as file, np.lib.npyio.NpzFile(file) as npz:
            arrays: dict[str, Any] = dict(npz)
        about = json.loads(arrays["about"].item())
        version = about["format_version"]
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{fname} is not a whole file of embeddings ({error}). Pass a file that "
            "Embeddings.save() wrote; if it was cut short, copy or make it again."
        ) from None
    check_format_version(fname, version, FORMAT_VERSION)
    known: dict[str, Any] = {name: arrays.get(name) for name in _ARRAYS}
    return Embeddings(
        **known,
        event_id=about["event_id"],
        metadata=about["metadata"] and frame_from_dict(about["metadata"]),
        channels=Channels.from_dict(about["channels"]),
        provenance=about["provenance"],
        entities={k[7:]: v for k, v in arrays.items() if k.startswith("entity_")},
        sources=about.get("sources", {}),
        quality=Quality(arrays["quality_electrodes"], arrays["quality"])
        if "quality" in arrays
        else None,
    )
