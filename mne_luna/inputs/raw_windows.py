"""Continuous data as windows: on a regular grid, clear of gaps and joins."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import mne
import numpy as np
from mne.utils import logger

from ..model.config import SFREQ
from ..utils.checks import check_flag, check_positive
from .edf import RawReader
from .referencing import Derivation
from .windows import Batch, Windows, find_flat, is_finite, standardise

# A block spans several times the filter's reach, and holds a bounded number of samples.
BLOCK_SECONDS = 60, 160
BLOCK_SAMPLES = 2**23
# How MNE, EEGLAB and BrainVision mark a jump in time.
JOIN = re.compile(r"edge|(edge |bad )?boundary|new segment/.*", re.IGNORECASE)
NO_DATA = "bad_acq_skip"


@dataclass(frozen=True)
class RawBlock:
    """Neighbouring windows, and the samples that they and their filter need."""

    rows: range
    start: int
    stop: int


class RawWindows(Windows[RawBlock]):
    """Windows every ``step`` seconds from the start of a recording, and from each join."""

    def __init__(
        self,
        raw: mne.io.BaseRaw,
        derivation: Derivation,
        *,
        window: float,
        step: float,
        reject_by_annotation: bool,
    ) -> None:
        check_positive("window", window, what="number of seconds")
        check_positive("step", step, what="number of seconds")
        check_flag("reject_by_annotation", reject_by_annotation)
        self._span = round(window * SFREQ)
        super().__init__(raw.info, derivation, self._span, continuous=True)
        if step * SFREQ < 1:
            raise ValueError(f"step must be at least 1/{SFREQ} s, one sample, got {step!r}.")
        self._options = {
            "window": float(window),
            "step": float(step),
            "reject_by_annotation": bool(reject_by_annotation),
        }
        self._ratio = self.sfreq / SFREQ
        joins, gaps = _joins_and_gaps(raw, reject_by_annotation)
        self._starts, self._first, self._stop = self._grid(joins, step)
        if not len(self._starts):
            longest = np.diff(joins).max() / self.sfreq
            what = "The longest part between joins" if len(joins) > 2 else "The recording"
            raise ValueError(
                f"{what} lasts {longest:.4g} s, less than a window of {window:g} s. Pass a "
                f"shorter one, such as window={math.floor(longest * 100) / 100:g}."
            )
        self.onsets = self._starts / self.sfreq
        self.events = np.zeros((len(self), 3), int)
        self.events[:, 0], self.events[:, 2] = self._first + raw.first_samp, 1
        self.blocks = [
            block for part in _between(gaps, int(raw.n_times)) for block in self._cut(*part)
        ]
        if not self.blocks:
            raise ValueError(
                f"All {len(self)} windows touch a BAD annotation. Pass a shorter window=, or "
                "give embed() reject_by_annotation=False."
            )
        self.n_planned = sum(len(block.rows) for block in self.blocks)
        if n_skipped := len(self) - self.n_planned:
            logger.info(f"Skipping {n_skipped} windows that touch a BAD annotation")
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

    def _grid(self, joins: np.ndarray, step: float) -> tuple[np.ndarray, ...]:
        """Return each window's exact start, first sample and stop, in input samples."""
        starts, stops = [], []
        for begin, end in pairwise(joins):
            room = round((end - begin) / self._ratio) - self._span
            offsets = np.rint(np.arange(room / (step * SFREQ) + 1) * (step * SFREQ))
            offsets = offsets[offsets <= room]
            starts.append(begin + offsets * self._ratio)
            stops.append(np.minimum(begin + (offsets + self._span) * self._ratio, end))
        exact = np.concatenate(starts)
        return exact, _nearest(exact), _nearest(np.concatenate(stops))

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
        size = min(
            seconds / self._options["step"],
            2 * BLOCK_SAMPLES / (self.n_channels * self.n_samples),
        )
        n_blocks = math.ceil(len(rows) / max(1, size))
        for i in range(n_blocks):
            some = rows[i * len(rows) // n_blocks : (i + 1) * len(rows) // n_blocks]
            yield RawBlock(
                some,
                max(start, int(self._first[some[0]]) - self.filter.margin - 1),
                min(stop, int(self._stop[some[-1]]) + self.filter.margin + 1),
            )


def _nearest(samples: np.ndarray) -> np.ndarray:
    return np.floor(samples + 0.5).astype(int)


def _joins_and_gaps(raw: mne.io.BaseRaw, reject: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples where recordings meet, and the (n, 2) spans not to cross."""
    onsets, ends = raw.get_annotation_spans()
    spans = _nearest(np.column_stack([onsets, ends]) * raw.info["sfreq"])
    spans[:, 1] = np.maximum(spans[:, 1], spans[:, 0] + (ends > onsets))
    spans = spans.clip(0, raw.n_times)
    kinds = [text.lower() for text in raw.annotations.description]
    is_join = np.array([bool(JOIN.fullmatch(kind)) for kind in kinds], bool)
    is_gap = np.array([kind.startswith("bad" if reject else NO_DATA) for kind in kinds], bool)
    joins = np.unique([0, *spans[is_join, 0], raw.n_times])
    return joins, np.vstack([spans[is_gap & ~is_join], np.column_stack([joins, joins])])


def _between(gaps: np.ndarray, n_times: int) -> Iterator[tuple[int, int]]:
    """Yield the stretches between spans that may overlap."""
    reached = 0
    for start, stop in [*sorted(gaps.tolist()), [n_times, n_times]]:
        if start > reached:
            yield reached, start
        reached = max(reached, stop)
