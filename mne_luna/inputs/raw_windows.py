"""Continuous data as windows: on a regular grid or at given onsets, clear of gaps and joins."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import mne
import numpy as np
from mne.utils import logger

from ..model.config import SFREQ
from ..utils.checks import check_flag, check_positive
from ..utils.logs import warn
from .annotations import between, covering, joins_and_gaps, nearest
from .edf import RawReader
from .passband import Band
from .referencing import Derivation
from .windows import Batch, NoWindowError, Windows, find_flat, is_finite, standardise

# A block spans several times the filter's reach, and holds a bounded number of samples.
BLOCK_SECONDS = 60, 160
BLOCK_SAMPLES = 2**23


@dataclass(frozen=True)
class RawBlock:
    """Neighbouring windows, and the samples that they and their filter need."""

    rows: range
    start: int
    stop: int


class RawWindows(Windows[RawBlock]):
    """Windows every ``step`` seconds from the start of a recording, and from each join.

    Or else a window from ``tmin`` after each of the ascending ``onsets``. Annotations that are
    ``spared`` reject nothing.
    """

    def __init__(
        self,
        raw: mne.io.BaseRaw,
        derivation: Derivation,
        *,
        window: float,
        step: float,
        reject_by_annotation: bool,
        passband: Band | None,
        onsets: np.ndarray | None,
        tmin: float,
        spared: Collection[str],
    ) -> None:
        check_positive("window", window, what="number of seconds")
        check_positive("step", step, what="number of seconds")
        check_flag("reject_by_annotation", reject_by_annotation)
        self._span = round(window * SFREQ)
        super().__init__(raw.info, derivation, window, passband, continuous=True)
        if step * SFREQ < 1:
            raise ValueError(f"step must be at least 1/{SFREQ} s, one sample, got {step!r}.")
        self._options = {
            "window": float(window),
            "step": float(step),
            "reject_by_annotation": bool(reject_by_annotation),
        }
        self._ratio = self.sfreq / SFREQ
        joins, gaps = joins_and_gaps(raw, reject=reject_by_annotation, spared=spared)
        if onsets is None:
            self._starts, stops = self._grid(joins, step)
            self.onsets = self._starts / self.sfreq
        else:
            self._starts, stops = self._after(onsets + tmin, joins)
            self.onsets, self.tmin = onsets, float(tmin)
            _check_within(onsets, raw.n_times / self.sfreq)
        self._first, self._stop = nearest(self._starts), nearest(stops)
        self.events = np.zeros((len(self), 3), int)
        self.events[:, 0] = self._first if onsets is None else nearest(onsets * self.sfreq)
        self.events += [raw.first_samp, 0, 1]
        middles, texts = self.onsets + self.tmin + window / 2, list(raw.annotations.description)
        starts, ends = raw.get_annotation_spans()
        self.annotations = covering(starts, ends, texts, middles)
        self.blocks = [
            block for part in between(gaps, int(raw.n_times)) for block in self._cut(*part)
        ]
        why = "touch a BAD annotation" + ("" if onsets is None else " or an end of the data")
        if not self.blocks:
            remedy = "Pass a shorter window=, or give embed() reject_by_annotation=False."
            raise NoWindowError(f"All {len(self)} windows {why}. {remedy * (onsets is None)}")
        self.n_planned = sum(len(block.rows) for block in self.blocks)
        if n_skipped := len(self) - self.n_planned:
            logger.info(f"Skipping {n_skipped} windows that {why}")
        self._reader = RawReader(raw, self.picks)

    def prepare(self, block: RawBlock) -> Batch:
        with self._reading:
            data = self._reader.read(block.start, block.stop)
        parts, broken = [[0, data.shape[1]]], []
        if (finite := is_finite(data)) is not None:
            broken = [self.derivation.inputs[i] for i in np.flatnonzero(~finite.all(1))]
            edges = np.diff(finite.all(0), prepend=False, append=False)
            parts = np.flatnonzero(edges).reshape(-1, 2).tolist()
        batches = []
        for start, stop in parts:
            inside = self._within(block.start + start, block.start + stop)
            if rows := range(
                max(inside.start, block.rows.start), min(inside.stop, block.rows.stop)
            ):
                clean = data[:, start:stop]
                batches.append(self._prepare_clean(clean, block.start + start, np.array(rows)))
        if not batches:
            signals = np.empty((0, self.n_channels, self.n_samples), np.float32)
            batches.append(Batch(np.empty(0, int), signals, signals[..., 0]))
        return replace(Batch.joined(batches), broken_channels=broken)

    def excerpt(self) -> np.ndarray:
        row = self.blocks[len(self.blocks) // 2].rows[0]
        with self._reading:
            return self._reader.read(int(self._first[row]), int(self._stop[row]))

    def describe(self) -> dict[str, Any]:
        return super().describe() | self._options

    def close(self) -> None:
        self._reader.close()

    def _prepare_clean(self, data: np.ndarray, first: int, rows: np.ndarray) -> Batch:
        """Prepare windows from finite data that begin at sample ``first``."""
        length = round(self.n_samples * self._ratio)
        stops = np.minimum(self._first[rows] + length, self._stop[rows])
        spans = np.column_stack([self._first[rows], stops]) - first
        data, flat = self._derive(
            data, lambda x: np.array([find_flat(x[:, a:b]) for a, b in spans])
        )
        starts = self._starts[rows]
        offsets = np.rint((starts - starts[0]) / self._ratio).astype(int)
        filtered = self.filter(data, starts[0] - first, offsets[-1] + self.n_samples)
        alive = ~flat.all(1)
        views = np.lib.stride_tricks.sliding_window_view(filtered, self.n_samples, axis=1)
        signals = np.ascontiguousarray(views.transpose(1, 0, 2)[offsets[alive]])
        return Batch(rows[alive], signals, standardise(signals, flat[alive]))

    def _grid(self, joins: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each window's exact start and stop, in input samples."""
        starts, stops = [], []
        for begin, end in pairwise(joins):
            room = round((end - begin) / self._ratio) - self._span
            offsets = np.rint(np.arange(room / (step * SFREQ) + 1) * (step * SFREQ))
            offsets = offsets[offsets <= room]
            starts.append(begin + offsets * self._ratio)
            stops.append(np.minimum(begin + (offsets + self._span) * self._ratio, end))
        if not sum(map(len, starts)):
            longest = np.diff(joins).max() / self.sfreq
            what = "The longest part between joins" if len(joins) > 2 else "The recording"
            raise NoWindowError(
                f"{what} lasts {longest:.4g} s, less than a window of {self.seconds:g} s. Pass a "
                f"shorter one, such as window={math.floor(longest * 100) / 100:g}."
            )
        return np.concatenate(starts), np.concatenate(stops)

    def _after(self, times: np.ndarray, joins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Do the same for windows at given times, moved by up to 2 ms onto the model's grid."""
        exact = times * self.sfreq
        part = (np.searchsorted(joins, nearest(exact), "right") - 1).clip(0, len(joins) - 2)
        starts = joins[part] + np.rint((exact - joins[part]) / self._ratio) * self._ratio
        stops, ends = starts + self._span * self._ratio, joins[part + 1]
        # Neither that rounding nor an epoch's closing sample may cost the last window.
        return starts, np.where(stops < ends + 1 + self._ratio, np.minimum(stops, ends), stops)

    def _within(self, start: int, stop: int) -> range:
        """Return the windows that lie wholly between two samples."""
        return range(
            np.searchsorted(self._first, start), np.searchsorted(self._stop, stop, "right")
        )

    def _cut(self, start: int, stop: int) -> Iterator[RawBlock]:
        """Group the windows of an unbroken stretch into blocks of about equal size."""
        rows = self._within(start, stop)
        if not rows:
            return
        seconds = np.clip(BLOCK_SAMPLES / (len(self.picks) * self.sfreq), *BLOCK_SECONDS)
        elapsed = (self._starts[rows.start : rows.stop] - self._starts[rows.start]) / self.sfreq
        total = elapsed[-1] + self.seconds
        periods = elapsed // (total / math.ceil(total / seconds))
        most = max(1, 2 * BLOCK_SAMPLES // (self.n_channels * self.n_samples))
        for period in np.split(np.array(rows), np.flatnonzero(np.diff(periods)) + 1):
            for some in np.array_split(period, math.ceil(len(period) / most)):
                yield RawBlock(
                    range(some[0], some[-1] + 1),
                    max(start, int(self._first[some[0]]) - self.filter.margin - 1),
                    min(stop, int(self._stop[some[-1]]) + self.filter.margin + 1),
                )


def _check_within(onsets: np.ndarray, end: float) -> None:
    n_beyond, doubt = np.sum(onsets > end), "Are their onsets in seconds, and is the file whole?"
    if n_beyond == len(onsets):
        raise NoWindowError(
            f"All events lie beyond the end of the recording, at {end:g} s. {doubt}"
        )
    if n_beyond:
        warn(f"Some events lie beyond the end of the recording. {doubt}")
