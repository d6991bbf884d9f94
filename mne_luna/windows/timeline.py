"""Which windows come just before and after each other."""

from dataclasses import dataclass

import numpy as np

ROUNDING = 0.075  # in seconds, 1.5 samples at the lowest rate; windows cut end to end meet so well


@dataclass(frozen=True, eq=False)
class Timeline:
    """When some windows lie, in any order."""

    stretch: np.ndarray  # the same for windows of one recording that no gap or join parts
    onset: np.ndarray
    duration: float

    def __getitem__(self, rows: np.ndarray) -> "Timeline":
        return Timeline(self.stretch[rows], self.onset[rows], self.duration)

    @property
    def rank(self) -> np.ndarray:
        """Each window's place in the order of time."""
        return np.argsort(np.lexsort([self.onset, self.stretch]))

    @property
    def has_neighbours(self) -> bool:
        """Whether any window has another beside it."""
        return bool((self._beside(1) != np.arange(len(self.onset))).any())

    def neighbours(self, n: int) -> np.ndarray:
        """Return the (windows, 2n + 1) rows from ``n`` before each to ``n`` after it.

        Where a stretch ends, its last window stands in for those beyond.
        """
        before, after = self._beside(-1), self._beside(1)
        columns = [np.arange(len(self.onset))]
        for _ in range(n):
            columns = [before[columns[0]], *columns, after[columns[-1]]]
        return np.column_stack(columns)

    def _beside(self, direction: int) -> np.ndarray:
        """Return the window that is most nearly one length away, or else the window itself."""
        apart = np.ptp(self.onset) + 4 * self.duration
        times = direction * (self.onset + apart * np.unique_inverse(self.stretch)[1])
        order, own = np.argsort(times, kind="stable"), np.arange(len(times))
        place = times[order].searchsorted(times + self.duration)
        candidates = order[np.clip([place - 1, place], 0, len(times) - 1)]
        offsets = times[candidates] - times
        # It must be mostly other samples, and leave no gap.
        fits = (offsets > self.duration / 2) & (offsets <= self.duration + ROUNDING)
        best = np.where(fits, np.abs(offsets - self.duration), np.inf).argmin(0)
        return np.where(fits.any(0), candidates[best, own], own)
