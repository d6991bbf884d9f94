"""Windows of samples that arrive in chunks."""

import math
from collections.abc import Callable, Iterator

import mne
import numpy as np
from numpy.typing import ArrayLike

from ..model.config import SFREQ
from ..utils.checks import check_positive, listing
from ..utils.logs import holding_log_level, warn
from .base import MAX_VALUE, Windows
from .noise import noise
from .raw import RawWindows
from .ready import ReadyWindows

MAX_JITTER = 0.02  # in seconds; timestamps that jump by more mark a gap


class LiveWindows:
    """Keeps as many samples as the filter reaches, and cuts a window at every ``step``.

    ``plan`` opens a Raw in windows of so many ``seconds``.
    """

    def __init__(
        self, info: mne.Info, plan: Callable[[mne.io.BaseRaw], Windows], seconds: float, step: float
    ) -> None:
        if not isinstance(info, mne.Info):
            raise TypeError(f"info must be an mne.Info, got {type(info).__name__}. Pass raw.info.")
        check_positive("step", step, what="number of seconds")
        self._info, self._plan, self._sfreq = info.copy(), plan, float(info["sfreq"])
        if (stride := step * self._sfreq) < 1 - 1e-9:
            raise ValueError(
                f"step must be at least one sample, {1 / self._sfreq:g} s, got {step}."
            )
        self._stride, self._is_checked, self._has_warned = stride, False, False
        self._length = math.ceil(round(seconds * SFREQ) * self._sfreq / SFREQ - 1e-6)
        # Noise brings out mistakes at once. What only real signals tell is checked on the first.
        self._example = noise(info, self._length / self._sfreq, size=1).get_data(copy=False)[0]
        self._open(self._example)
        self._reach = self._length + self.planned.filter.margin
        self._samples = np.empty((info["nchan"], 2 * self._reach))
        self._last_sample = np.empty(0)
        self.reset()

    def reset(self) -> None:
        """Forget all samples, and count from 0 again."""
        self._n_seen = self._n_steps = self._n_clean = self._n_held = 0
        self._last_time, self._last_gap = -math.inf, -math.inf
        self._has_numbers = np.zeros(self._info["nchan"], bool)

    def example(self, amplitude: float) -> Windows:
        """Return a window of noise."""
        return self._prepared(self._example * amplitude)[0]

    def feed(self, chunk: ArrayLike, times: ArrayLike | None) -> Iterator[tuple[float, Windows]]:
        """Take samples, and yield the end and the content of each window that they complete."""
        chunk, clock = self._checked(chunk, times)
        if not len(clock):
            return
        follows_gap = self._gaps(clock) if times is not None else np.zeros(len(clock), bool)
        is_number = np.abs(chunk[self._used]) < MAX_VALUE
        is_broken = ~is_number.all(0)
        if self._n_seen < self._length:
            self._name_lost_channels(is_number)
        # Where the unbroken stretch that each sample is in begins
        places, first = np.arange(len(clock)), self._n_seen
        begins = np.where(is_broken, places + 1, np.where(follows_gap, places, -self._n_clean))
        begins, done = np.maximum.accumulate(begins), 0
        try:
            while done < len(clock):
                due = self._length + round(self._n_steps * self._stride) - first
                stop = min(due, len(clock))
                self._hold(chunk[:, done:stop])
                done, self._n_clean = stop, int(stop - begins[stop - 1])
                self._n_steps += stop == due
                if stop == due and self._n_clean >= self._length and (window := self._latest()):
                    yield float(clock[stop - 1] + 1 / self._sfreq), window
        finally:
            self._n_seen = first + len(clock)
            if done < len(clock):  # what an error has cut off is a gap
                self._n_clean = 0
                self._n_steps = math.floor((self._n_seen - self._length + 0.5) / self._stride) + 1

    def _open(self, data: np.ndarray) -> None:
        planned = self._plan(mne.io.RawArray(data, self._info.copy(), verbose="error"))
        assert isinstance(planned, RawWindows)
        self.planned, matrix = planned, planned.projection(self._info)
        self._used = np.flatnonzero(matrix.any(0))
        is_plain = np.array_equal(matrix, np.eye(matrix.shape[1])[planned.picks])
        self._projection = None if is_plain else matrix[:, self._used]

    def _checked(self, chunk: ArrayLike, times: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples that are new, and their times."""
        if isinstance(chunk, tuple | mne.io.BaseRaw):
            raise TypeError("chunk must be an array. Pass raw.get_data(start=..., stop=...).")
        chunk, n_channels = np.asarray(chunk), self._info["nchan"]
        if chunk.ndim != 2 or len(chunk) != n_channels or chunk.dtype.kind not in "fiu":
            raise ValueError(
                f"chunk must be numbers of shape ({n_channels} channels, samples), to match info, "
                f"got {chunk.dtype} of shape {chunk.shape}."
            )
        if times is None:
            return chunk, (self._n_seen + np.arange(chunk.shape[1])) / self._sfreq
        clock = np.asarray(times, float)
        if clock.shape != chunk.shape[1:] or not np.isfinite(clock).all():
            raise ValueError(f"times must be {chunk.shape[1]} numbers, one for each sample.")
        n_old = int(np.sum(np.maximum.accumulate(clock) <= self._last_time))
        is_repeat = n_old and np.array_equal(chunk[:, n_old - 1], self._last_sample, equal_nan=True)
        if n_old < len(clock):
            self._last_sample = chunk[:, -1].copy()
        elif n_old and not is_repeat:
            warn(
                "These samples are left out, as their timestamps are no later than those pushed "
                "before. Pass times that keep counting, or call reset() if the clock starts again."
            )
        return chunk[:, n_old:], clock[n_old:]

    def _gaps(self, clock: np.ndarray) -> np.ndarray:
        """Tell which samples do not follow on the one before."""
        steps = np.diff(clock, prepend=self._last_time)
        jumps = (steps <= 0) | (np.abs(steps - 1 / self._sfreq) > MAX_JITTER)
        for place in self._n_seen + np.flatnonzero(jumps & (clock != 0) & (steps < clock)):
            if place - self._last_gap < self._length and not self._has_warned:
                self._has_warned = True
                warn(
                    "The timestamps jump more than once within a window, which leaves nothing to "
                    "score. If no samples are being lost, smooth them, or leave out times=."
                )
            self._last_gap = float(place)
        self._last_time = clock[-1]
        return jumps

    def _name_lost_channels(self, is_number: np.ndarray) -> None:
        """Warn once of channels that have had no number from the start, while others had."""
        self._has_numbers[self._used] |= is_number.any(1)
        lost = [self._info.ch_names[i] for i in self._used if not self._has_numbers[i]]
        completes_window = self._n_seen + is_number.shape[1] >= self._length
        if completes_window and 0 < len(lost) < len(self._used):
            warn(
                f"No window can be scored while {listing(lost)} has only NaN. If that lasts, add "
                "it to info['bads'] and start a new stream."
            )

    def _hold(self, samples: np.ndarray) -> None:
        samples = samples[:, -self._reach :]
        if self._n_held + samples.shape[1] > self._samples.shape[1]:
            self._samples[:, : self._reach] = self._held(self._reach)
            self._n_held = self._reach
        self._samples[:, self._n_held : self._n_held + samples.shape[1]] = samples
        self._n_held += samples.shape[1]

    def _held(self, n_samples: int) -> np.ndarray:
        return self._samples[:, self._n_held - n_samples : self._n_held]

    def _latest(self) -> Windows | None:
        """Return the window that the held samples end with, unless it is flat."""
        data = self._held(min(self._n_clean, self._reach))
        if not self._is_checked and np.ptp(data[self._used, -self._length :], axis=1).any():
            with holding_log_level("error"):
                self._open(np.nan_to_num(data[:, -self._length :]))
            self._is_checked = True
        window, is_alive = self._prepared(data)
        return window if is_alive else None

    def _prepared(self, data: np.ndarray) -> tuple[Windows, bool]:
        planned, matrix = self.planned, self._projection
        inputs = data[planned.picks] if matrix is None else matrix @ data[self._used]
        batch = planned.prepare_latest(inputs, self._length)
        window = ReadyWindows(batch, planned.electrodes, 1, [batch], lambda batch: batch)
        return window, bool(batch.scales.any())
