"""Measures of each channel in each window, by which faults of the recording stand out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .batch import Batch
from .filtering import Filter

# Logs of the amplitude, of the mains' share and of the fast changes; a correlation with neighbours
MEASURES = "size", "hum", "noise", "agreement"
N_NEIGHBOURS = 4
HARMLESS_HUM = 0.2  # of a channel's amplitude


class Quality(NamedTuple):
    """The measures of some windows. NaN is unknown, and a flat channel has a size of -inf."""

    electrodes: np.ndarray
    values: np.ndarray  # (windows, electrodes, measures), in float16

    @classmethod
    def joined(cls, parts: Sequence["Quality | None"], sizes: Sequence[int]) -> "Quality | None":
        """Concatenate those of several recordings, of which some may have none."""
        if not (known := [part.electrodes for part in parts if part]):
            return None
        names = np.unique(np.concatenate(known))
        values = np.full((sum(sizes), len(names), len(MEASURES)), np.nan, np.float16)
        for part, own in zip(parts, np.split(values, np.cumsum(sizes)[:-1]), strict=True):
            if part:
                own[:, names.searchsorted(part.electrodes)] = part.values
        return cls(names, values)


class Meter:
    """Takes the measures of a recording's windows as they are prepared, in any thread."""

    def __init__(self, n_windows: int, positions: np.ndarray, design: Filter) -> None:
        self.values = np.full((n_windows, len(positions), len(MEASURES)), np.nan, np.float16)
        self._filter = design
        distances = np.linalg.norm(positions[:, None] - positions, axis=-1)
        self._neighbours = distances.argsort(1)[:, 1 : 1 + N_NEIGHBOURS]

    def note_hum(self, rows: np.ndarray, windows: Sequence[np.ndarray] | np.ndarray) -> None:
        """Take the mains from the first second of unfiltered windows, before the notch hides it."""
        n_samples = min(round(self._filter.sfreq), *(x.shape[1] for x in windows))
        x = np.array([x[:, :n_samples] - x[:, :1] for x in windows], np.float32)
        amounts = np.einsum("wcn,kn->wck", x, self._filter.hum(n_samples)[1]).astype(float)
        with np.errstate(divide="ignore"):
            self.values[rows, :, 1] = np.log(np.linalg.norm(amounts, axis=-1))

    def note_prepared(self, batch: Batch) -> None:
        """Take the others from the same windows once they are prepared."""
        x, found = batch.signals, self.values[batch.rows].astype(np.float32)
        with np.errstate(divide="ignore", invalid="ignore"):
            found[..., 0] = size = np.log(batch.scales)
            found[..., 1] = np.logaddexp(found[..., 1] - size, np.log(HARMLESS_HUM))
            steps = x[..., 1::4] - x[..., :-1:4]
            found[..., 2] = (
                size + np.log(np.einsum("wcn,wcn->wc", steps, steps) / steps.shape[-1]) / 2
            )
            if x.shape[1] > N_NEIGHBOURS:
                found[..., 3] = self._agreement(np.diff(x[..., ::8]))
        found[batch.scales == 0, 1:] = np.nan
        self.values[batch.rows] = found

    def _agreement(self, x: np.ndarray) -> np.ndarray:
        """Correlate each channel with its neighbours, without what all channels share."""
        x /= np.sqrt(np.einsum("wcn,wcn->wc", x, x))[..., None] + 1e-12
        x -= x.mean(1, keepdims=True)
        near = sum(x[:, index] for index in self._neighbours.T)
        own, theirs, both = (
            np.einsum("wcn,wcn->wc", *p) for p in [(x, x), (near, near), (x, near)]
        )
        return both / np.sqrt(own * theirs)
