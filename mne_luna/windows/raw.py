"""Continuous data as windows: on a regular grid or at given onsets, clear of gaps and joins."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import mne
import numpy as np
from mne.utils import logger

from ..model.config import SFREQ
from ..utils.logs import warn
from .annotations import annotation_spans, between, covering, joins_and_gaps, nearest
from .base import NoWindowError, Windows, find_flat, is_finite
from .batch import Batch
from .edf import RawReader
from .latest import filter_latest
from .timeline import Timeline

if TYPE_CHECKING:
    from .windowing import Windowing

# A block spans several times the filter's reach, and holds a bounded number of samples.
BLOCK_SECONDS = 60, 160
BLOCK_SAMPLES = 2**23


class RawBlock(NamedTuple):
    """Neighbouring windows, and the samples that they and their filter need."""

    rows: range
    start: int
    stop: int


class RawWindows(Windows[RawBlock]):
    """Windows at given onsets, or every ``step`` seconds from the start and from each join."""

    def __init__(self, raw: mne.io.BaseRaw, options: "Windowing") -> None:
        super().__init__(raw, options, options.seconds, continuous=True)
        self.raw, self._span, self._ratio = raw, round(self.seconds * SFREQ), self.sfreq / SFREQ
        step, onsets = float(options.step or self.seconds), options.onsets
        tmin = options.tmin or 0.0
        reject = bool(options.reject_by_annotation)
        self._options = {"window": self.seconds, "step": step, "reject_by_annotation": reject}
        joins, gaps = joins_and_gaps(raw, reject=reject, bad_targets=options.bad_targets)
        if onsets is None:
            self._starts, stops = grid(joins, self.seconds, step, self.sfreq)
            _check_any(self._starts, joins / self.sfreq, self.seconds)
            self.onsets = self._starts / self.sfreq
        else:
            self._starts, stops = self._after(onsets + tmin, joins)
            self.onsets, self.tmin = onsets, float(tmin)
            _check_within(onsets, raw.n_times / self.sfreq)
        self._first, self._stop = nearest(self._starts), nearest(stops)
        self._part = np.sort(gaps[:, 0]).searchsorted(self._first, "right")
        self.events = np.zeros((len(self), 3), int)
        self.events[:, 0] = self._first if onsets is None else nearest(onsets * self.sfreq)
        self.events += [raw.first_samp, 0, 1]
        self.annotate(*annotation_spans(raw))
        self.blocks = [b for part in between(gaps, int(raw.n_times)) for b in self._cut(*part)]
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
        parts = [[0, data.shape[1]]]
        if (finite := is_finite(data)) is not None:
            self._broken.update(self.derivation.inputs[i] for i in np.flatnonzero(~finite.all(1)))
            edges = np.diff(finite.all(0), prepend=False, append=False)
            parts = np.flatnonzero(edges).reshape(-1, 2).tolist()
        batches = []
        for start, stop in parts:
            inside = self._within(block.start + start, block.start + stop)
            rows = np.arange(max(inside.start, block.rows.start), min(inside.stop, block.rows.stop))
            if len(rows):
                batches.append(self._prepare_clean(data[:, start:stop], block.start + start, rows))
        if not batches:
            signals = np.empty((0, len(self.channels), self.n_samples), np.float32)
            return self._batch(np.empty(0, int), signals, None)
        return Batch.joined(batches)

    def prepare_latest(self, data: np.ndarray, length: int) -> Batch:
        """Prepare the last ``length`` of some finite samples of the inputs, with no later ones."""
        data, flat = self._derive(data, lambda x: find_flat(x[:, -length:])[None])
        signals = filter_latest(self.filter, data, length, self.n_recorded)
        return self._batch(np.zeros(1, int), signals[None], flat)

    def annotate(self, starts: Any, ends: Any, texts: list[str]) -> None:
        """Note the shortest of these spans that covers the middle of each window."""
        self.annotations = covering(starts, ends, texts, self.onsets + self.tmin + self.seconds / 2)

    def timeline(self, rows: np.ndarray) -> Timeline:
        """Return when the usable windows lie; one that was not usable is a gap."""
        is_new = (np.diff(self._part[rows]) > 0) | (np.diff(rows) > 1)
        return Timeline(np.r_[0, is_new.cumsum()], self.onsets[rows], self.seconds)

    def excerpt(self, picks: np.ndarray) -> np.ndarray:
        row = self.blocks[len(self.blocks) // 2].rows[0]
        start, stop = int(self._first[row]), int(self._stop[row])
        return self.raw.get_data(picks, start, stop, verbose="error")

    def describe(self) -> dict[str, Any]:
        return super().describe() | self._options

    def close(self) -> None:
        self._reader.close()

    def _prepare_clean(self, data: np.ndarray, first: int, rows: np.ndarray) -> Batch:
        """Prepare windows from finite data that begin at sample ``first``."""
        length = round(self.n_recorded * self._ratio)
        stops = np.minimum(self._first[rows] + length, self._stop[rows])
        ends = np.column_stack([self._first[rows], stops]) - first
        data, flat = self._derive(data, lambda x: np.array([find_flat(x[:, a:b]) for a, b in ends]))
        if self.meter:
            self.meter.note_hum(rows, [data[:, a:b] for a, b in ends])
        starts = self._starts[rows]
        offsets = np.rint((starts - starts[0]) / self._ratio).astype(int)
        filtered = self.filter(
            data, starts[0] - first, offsets[-1] + self.n_recorded, self.transform
        )
        alive = ~flat.all(1)
        views = np.lib.stride_tricks.sliding_window_view(filtered, self.n_recorded, axis=1)
        signals = np.ascontiguousarray(views.transpose(1, 0, 2)[offsets[alive]])
        return self._batch(rows[alive], signals, flat[alive])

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
        return range(self._first.searchsorted(start), self._stop.searchsorted(stop, "right"))

    def _cut(self, start: int, stop: int) -> Iterator[RawBlock]:
        """Group the windows of an unbroken stretch into blocks of about equal size."""
        rows = self._within(start, stop)
        if not rows:
            return
        seconds = np.clip(BLOCK_SAMPLES / (len(self.picks) * self.sfreq), *BLOCK_SECONDS)
        elapsed = (self._starts[rows.start : rows.stop] - self._starts[rows.start]) / self.sfreq
        total = elapsed[-1] + self.seconds
        periods = elapsed // (total / math.ceil(total / seconds))
        most = max(1, 2 * BLOCK_SAMPLES // (len(self.channels) * self.n_samples))
        for period in np.split(np.array(rows), np.flatnonzero(np.diff(periods)) + 1):
            for some in np.array_split(period, math.ceil(len(period) / most)):
                yield RawBlock(
                    range(some[0], some[-1] + 1),
                    max(start, int(self._first[some[0]]) - self.filter.margin - 1),
                    min(stop, int(self._stop[some[-1]]) + self.filter.margin + 1),
                )


def grid(
    joins: np.ndarray, seconds: float, step: float, sfreq: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the exact start and stop of each regular window between joins, in input samples."""
    starts, stops, span, ratio = [], [], round(seconds * SFREQ), sfreq / SFREQ
    for begin, end in pairwise(joins):
        room = round((end - begin) / ratio) - span
        offsets = np.rint(np.arange(room / (step * SFREQ) + 1) * (step * SFREQ))
        offsets = offsets[offsets <= room]
        starts.append(begin + offsets * ratio)
        stops.append(np.minimum(begin + (offsets + span) * ratio, end))
    return np.concatenate(starts), np.concatenate(stops)


def _check_any(starts: np.ndarray, joins: np.ndarray, seconds: float) -> None:
    if not len(starts):
        longest = np.diff(joins).max()
        what = "The longest part between joins" if len(joins) > 2 else "The recording"
        raise NoWindowError(
            f"{what} lasts {longest:.4g} s, less than a window of {seconds:g} s. Pass a "
            f"shorter one, such as window={math.floor(longest * 100) / 100:g}."
        )


def _check_within(onsets: np.ndarray, end: float) -> None:
    n_beyond, doubt = np.sum(onsets > end), "Are their onsets in seconds, and is the file whole?"
    if n_beyond == len(onsets):
        raise NoWindowError(f"All events lie beyond the end of the data, at {end:g} s. {doubt}")
    if n_beyond:
        warn(f"Some events lie beyond the end of the recording. {doubt}")
