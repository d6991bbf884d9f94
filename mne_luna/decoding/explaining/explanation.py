"""Measuring how far each swap moves a decoder's answer, and summing that up with intervals."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from ... import viz
from ...channels import Channels
from ...channels.montages import spelled
from ...dataset import WindowSet
from ...model.config import SFREQ
from ...utils.checks import check_count
from ...utils.docs import fill_doc
from ...utils.frames import import_pandas
from ...utils.helpers import chunks
from ...utils.logs import as_text, holding_log_level, progress_bar
from ...windows import Batch, Windows
from ...windows.batch import standardise
from ...windows.ready import ReadyWindows
from .pairs import Pair, choose_pairs
from .swaps import Swaps

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

N_PAIRS, N_TIMES = 100, 10
BANDS = 0, 4, 8, 13, 20, 30, 45, 75
ENOUGH_SUBJECTS = 8  # for intervals over subjects, if the label varies within them
EXAMPLE_SAMPLES, BLOCK_SAMPLES = 2**23, 2**20
COLUMNS = "kind", "part", "importance", "low", "high"

Score = Callable[[Windows], np.ndarray]  # logits or values, in the order of the targets' names


class Importance(NamedTuple):
    """The importance of each channel, time segment or frequency band to a decoder.

    Attributes
    ----------
    parts : array, shape (n_parts,) or (n_parts, 2)
        The channel names, or the edges of the time segments in seconds or of the bands in Hz.
    values : array, shape (n_parts,)
        How far each part of a trial moves the prediction towards that trial's label, in log odds or
        in the units of ``y``.
    intervals : array, shape (n_parts, 2)
        The 95 % confidence intervals, Bonferroni-corrected over all channels, times and bands.

    See Also
    --------
    mne_luna.explain
    mne_luna.Explanation

    Examples
    --------
    >>> clf = mne_luna.LunaClassifier("mini", frozen=True).fit(epochs[:40], y[:40])
    >>> found = mne_luna.explain(clf, epochs[40:], y[40:], n_pairs=2, bands=[4, 8, 13])
    >>> found.bands.parts.tolist()
    [[4.0, 8.0], [8.0, 13.0]]
    """

    parts: np.ndarray
    values: np.ndarray
    intervals: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The result of :func:`explain`.

    Print it to list the channels, times and bands whose confidence interval is above zero.

    Attributes
    ----------
    channels, times, bands : Importance
        The importance of each channel, time segment and frequency band.
    layout : Channels
        The positions of the channels.
    unit : str
        The unit of the importances.
    basis : str
        A sentence on how many trials were used, and what the intervals were computed over.

    See Also
    --------
    mne_luna.explain
    mne_luna.Importance
    mne_luna.viz.plot_explanation

    Examples
    --------
    >>> clf = mne_luna.LunaClassifier("mini", frozen=True).fit(epochs[:40], y[:40])
    >>> found = mne_luna.explain(clf, epochs[40:], y[40:], n_pairs=2)
    >>> found.to_data_frame().columns.tolist()
    ['kind', 'part', 'importance', 'low', 'high']
    """

    channels: Importance
    times: Importance
    bands: Importance
    layout: Channels
    unit: str
    basis: str

    def __repr__(self) -> str:
        clear = sorted((row for row in self.rows() if row[3] > 0), key=lambda r: (r[0], -r[2]))
        rows = [[*row[:2], *(f"{x:.3g}" for x in row[2:])] for row in clear]
        found = as_text([COLUMNS, *rows]) if rows else "No channel, time or band clearly counts."
        return f"<Explanation | in {self.unit}>\n{found}\n{self.basis}"

    def rows(self) -> list[list[Any]]:
        """Return the kind, name, importance and interval of each part."""
        kinds = {
            "channel": (self.channels, "{}"),
            "time": (self.times, "{0[0]:.3g} to {0[1]:.3g} s"),
        }
        kinds["band"] = self.bands, "{0[0]:.3g} to {0[1]:.3g} Hz"
        return [
            [kind, form.format(part), float(value), *interval.tolist()]
            for kind, (found, form) in kinds.items()
            for part, value, interval in zip(*found, strict=True)
        ]

    def to_data_frame(self) -> "pd.DataFrame":
        """Convert the importances to a table.

        Returns
        -------
        frame : pandas.DataFrame
            A row for each channel, time segment and band, with its importance and interval.

        See Also
        --------
        mne_luna.Importance
        """
        return import_pandas().DataFrame(self.rows(), columns=COLUMNS)

    @fill_doc
    def plot(self, *, axes: "Sequence[Axes] | None" = None, show: bool = True) -> "Figure":
        """Plot the importances as a topomap, a time course and a spectrum.

        Returns
        -------
        fig : matplotlib.figure.Figure
            The figure.

        See Also
        --------
        mne_luna.viz.plot_explanation
        """
        return viz.plot_explanation(self, axes=axes, show=show)


class Explainer:
    """Gathers the effects of swaps among labelled windows, for one decoder or for each fold's."""

    def __init__(
        self,
        windows: WindowSet,
        seed: int,
        n_pairs: int = N_PAIRS,
        n_times: int = N_TIMES,
        bands: Sequence[float] | None = None,
    ) -> None:
        check_count("n_pairs", n_pairs, least=2)
        check_count("n_times", n_times)
        self._windows, self._n_pairs, self._rng = windows, n_pairs, np.random.default_rng(seed)
        self._n_samples = windows.conditions.n_recorded
        self._edges = np.linspace(0, self._n_samples, min(n_times, self._n_samples // 8) + 1)
        self._frequencies = _band_edges(bands, *windows.conditions.passband)
        self._swaps: dict[tuple[str, ...], Swaps] = {}
        self._positions: dict[str, np.ndarray] = {}
        self._effects: dict[str | int, list[tuple[int, float]]] = defaultdict(list)
        self._n_fits = 0

    def add(self, rows: np.ndarray, score: Score, n_folds: int = 1) -> None:
        """Try a decoder on some windows that it was not fitted on."""
        pairs = choose_pairs(self._windows, rows, -(-self._n_pairs // n_folds), self._rng)
        bar, self._n_fits = progress_bar(len(pairs), "Explaining", "pairs"), self._n_fits + 1
        for number, pair in enumerate(pairs):
            with holding_log_level("error") if number else nullcontext():  # each would warn alike
                self._try(pair, score)
            bar.update_with_increment_value(1)

    def result(self) -> Explanation:
        """Sum up."""
        windows, names = self._windows, [k for k in self._effects if isinstance(k, str)]
        if len(lenders := [row for row, _ in self._effects[0]]) < 2:
            raise ValueError(
                "An explanation needs at least two pairs of trials with different labels, within "
                "subjects unless each has one label. Pass more trials."
            )
        n_subjects, of_subjects = len(set(windows.subject[lenders])), windows.has_label_of_subjects
        by_subject = of_subjects or n_subjects >= ENOUGH_SUBJECTS
        units = windows.subject if by_subject else np.arange(len(windows))
        times = (windows.conditions.tmin or 0) + self._edges / SFREQ
        spans = [np.c_[edges[:-1], edges[1:]] for edges in (times, self._frequencies)]
        keys, shown = [*names, *range(sum(map(len, spans)))], [*map(spelled, names)]
        # Folds are fitted on each other's trials, which makes their effects vary together.
        widening = np.sqrt(min(2, self._n_fits))
        found = np.array([_mean_and_error(self._effects[k], units, len(keys)) for k in keys])
        each = np.split(found * [1, widening], np.cumsum([len(names), len(spans[0])]))
        channels, segments, bands = (
            Importance(parts, own[:, 0], own[:, :1] + own[:, 1:] * [-1, 1])
            for parts, own in zip([np.array(shown), *spans], each, strict=True)
        )
        layout = Channels(shown, np.array([self._positions[k] for k in names]), [], {}, [])
        whose = f"{n_subjects} {'pairs of ' * of_subjects}subjects" if by_subject else "those pairs"
        basis = f"From {len(lenders)} pairs of trials, with intervals over {whose}."
        if self._n_fits > 1:
            basis += f" Each of {self._n_fits} folds had a decoder that was fitted on the others."
        unit = "units of y" if windows.targets.kind == "values" else "log odds"
        return Explanation(channels, segments, bands, layout, unit, basis)

    def _try(self, pair: Pair, score: Score) -> None:
        windows, like = self._windows, self._windows.load(np.array([pair.host]))
        electrodes, host = self._electrodes(pair.host), self._signals(like)[0]
        lent = [self._by_electrode(row) for row in pair[:2]]
        shared = {name for name in electrodes if all(name in own for own in lent)}
        if not shared:
            return
        swaps = self._swaps_for(electrodes)
        donors = (
            [own[name] if name in shared else x for name, x in zip(electrodes, host, strict=True)]
            for own in lent
        )
        differences = [swaps.differences(host, np.array(donor)) for donor in donors]

        def make(rows: np.ndarray) -> Batch:
            signals = np.array([swaps.apply(i // 2, host, differences[i % 2]) for i in rows])
            filling = (0, 0), (0, 0), (0, windows.n_samples - self._n_samples)
            signals = np.pad(signals, filling, "reflect")
            sizes, *layout = (
                x.repeat(len(rows), 0) for x in (like.scales, like.positions, like.bipolar)
            )
            return Batch(rows, signals, standardise(signals, sizes == 0), *layout)

        n_windows = 2 * len(swaps)
        blocks = chunks(np.arange(n_windows), max(1, BLOCK_SAMPLES // host.size))
        outputs = score(ReadyWindows(like, electrodes, n_windows, blocks, make))
        y = windows.label[list(pair[:2])]
        y = np.eye(outputs.shape[1])[y] if windows.targets.kind == "classes" else y
        effects = (outputs[::2] - outputs[1::2]) @ np.sign(y[0] - y[1])
        self._positions |= dict(zip(electrodes, like.positions[0], strict=True))
        keys: list[str | int] = [*electrodes, *range(len(swaps) - len(electrodes))]
        for key, effect in zip(keys, effects.tolist(), strict=True):
            if isinstance(key, int) or key in shared:
                self._effects[key].append((pair.first, effect))

    def _swaps_for(self, electrodes: tuple[str, ...]) -> Swaps:
        if electrodes not in self._swaps:
            windows = self._windows
            is_alike = np.array([e.conditions.electrodes == electrodes for e in windows.entries])
            rows = self._rng.permutation(np.flatnonzero(is_alike[windows.recording]))
            most = max(2, EXAMPLE_SAMPLES // (len(electrodes) * self._n_samples))
            examples = self._signals(windows.load(rows[:most]))
            self._swaps[electrodes] = Swaps(examples, self._edges, self._frequencies)
        return self._swaps[electrodes]

    def _electrodes(self, row: int) -> tuple[str, ...]:
        return self._windows.entries[self._windows.recording[row]].conditions.electrodes

    def _by_electrode(self, row: int) -> dict[str, np.ndarray]:
        signals = self._signals(self._windows.load(np.array([row])))[0]
        return dict(zip(self._electrodes(row), signals, strict=True))

    def _signals(self, batch: Batch) -> np.ndarray:
        """Return the recorded part of some windows, at their own size."""
        return batch.signals[..., : self._n_samples] * batch.scales[..., None]


def _band_edges(given: Sequence[float] | None, low: float, high: float) -> np.ndarray:
    if given is None:
        return np.array([low, *(edge for edge in BANDS if low + 1 < edge < high - 1), high])
    edges = np.asarray(given)
    is_list = edges.ndim == 1 and len(edges) > 1 and edges.dtype.kind in "fiu"
    if not (is_list and (np.diff(edges) > 0).all() and edges[0] >= 0):
        raise ValueError(f"bands must be ascending edges in Hz, like [4, 8, 13], got {given!r}.")
    if edges[-2] >= high:
        raise ValueError(f"These data end at {high:g} Hz. Leave out the bands above that.")
    return edges.clip(max=high).astype(float)


def _mean_and_error(
    effects: list[tuple[int, float]], units: np.ndarray, n_parts: int
) -> tuple[float, float]:
    """Return the mean over units, and half of an interval that allows for so many others."""
    rows, values = zip(*effects, strict=True)
    index = np.unique_inverse(units[list(rows)])[1]
    means = np.bincount(index, values) / np.bincount(index)
    if len(means) < 2:
        return means[0], np.inf
    quantile = special.stdtrit(len(means) - 1, 1 - 0.025 / n_parts)
    return means.mean(), quantile * means.std(ddof=1) / np.sqrt(len(means))
