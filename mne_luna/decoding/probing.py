"""Fitting a linear model on each view of the features, with the network frozen."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from mne.utils import logger
from torch import Tensor

from ..dataset import Split, WindowSet
from ..dataset.sampling import at_most
from ..runtime.runner import Runner
from ..training.options import LUNA, FinetuningOptions
from ..windows import Batch
from .combination import Probe, kind_of
from .features import Features, Layout, extract, frozen_luna, standard_sets
from .features.scaling import Scaler, aligned
from .ridge import Fold, Ridge, sparse_ridge
from .stacking import Stack, Truth, calibration

# Linear models gain next to nothing from more windows, and the features must fit in memory.
MAX_WINDOWS, MAX_VALUES = 50_000, 2**28
RUN_WINDOWS = 200  # that are drawn together, if they are to see their neighbours
SPARSE = "spectrum", "waveform"  # whose effects may lie in a few features
UNSHARED = "spectrum, whitened"  # in which the other electrodes cannot stand in for a lost one
# What all of LUNA's segments share would drown an evoked response, and has a fit of its own.
DAMPING = 0.7


class Sample:
    """The features of some ``rows``, or of a bounded number of them. They depend on no split."""

    def __init__(
        self,
        windows: WindowSet,
        rows: np.ndarray,
        kinds: Collection[str],
        options: FinetuningOptions,
        runner: Runner,
    ) -> None:
        self.windows, self.runner, self.align = windows, runner, options.align
        self._layout, self._places = Layout.of(windows, is_used=set(kinds) != {LUNA})
        standard = standard_sets(kinds, self._layout, windows.conditions, self._places_of)
        luna = [frozen_luna(runner, windows.conditions, options.pool)] * (LUNA in kinds)
        self.sets = luna + standard
        width = sum(x.numel() for x in extract(self.sets, windows, rows[:1], runner).values())
        most, balanced = min(MAX_WINDOWS, MAX_VALUES // width), bool(options.class_weight)
        balanced &= not options.align  # a subject's mean needs its true mix of classes
        self._refits, self.context = options.refit, options.context
        runs = windows.timeline[rows].rank // RUN_WINDOWS if self.context else None
        chosen = at_most(most, windows.strata[rows], options.seed, balanced=balanced, runs=runs)
        self.rows = rows[chosen]
        self._features = extract(self.sets, windows, self.rows, runner)

        if len(self.rows) < len(rows):
            logger.info(
                f"To limit memory use, the linear models are fitted on {len(self.rows)} of the "
                f"{len(rows)} windows"
            )

    def rows_to_fit(self, split: Split) -> np.ndarray:
        """Return the windows that the linear models of a split are fitted on."""
        return np.intersect1d(self.rows, np.union1d(*split[:2]) if self._refits else split.training)

    def layout_for(self, rows: np.ndarray) -> Layout:
        """Return the layout of a fit to some windows."""
        recordings = np.unique(self.windows.recording[rows])
        return self._layout.trained_on([self._places[i] for i in recordings])

    def coverage(self, rows: np.ndarray, layout: Layout) -> np.ndarray:
        """Return how much of such a layout some windows have."""
        recordings, index = np.unique(self.windows.recording[rows], return_inverse=True)
        return np.array([layout.coverage(self._places[i]) for i in recordings])[index]

    def features(self, rows: np.ndarray) -> Features:
        """Return those of ascending windows, computing them unless all are at hand."""
        places = self.rows.searchsorted(rows).clip(max=len(self.rows) - 1)
        if not np.array_equal(self.rows[places], rows):
            return extract(self.sets, self.windows, rows, self.runner)
        if len(rows) == len(self.rows):
            return self._features
        return {name: x[places] for name, x in self._features.items()}

    def _places_of(self, batch: Batch) -> np.ndarray:
        return np.array([self._places[i] for i in self.windows.recording[batch.rows]])


class Probes(NamedTuple):
    """A model on each view, and its outputs for rows that it was not fitted on."""

    each: dict[str, Probe]
    held_out: Features
    layout: Layout
    rows: np.ndarray


class Prober:
    """Scales some kinds of features of some rows once, and fits them to any labels."""

    def __init__(
        self, sample: Sample, rows: np.ndarray, folds: Sequence[Fold], kinds: Collection[str]
    ) -> None:
        self._folds, subject = folds, sample.windows.subject[rows]
        self._subject = subject if sample.align else None
        self._layout, self._rows = sample.layout_for(rows), rows
        # What a fold says of electrodes that it never saw is noise, which must not get a weight.
        self._is_judged = torch.ones(len(rows), 1)
        for fitted, held in folds:
            coverage = sample.coverage(rows[held], sample.layout_for(rows[fitted]))
            self._is_judged[np.flatnonzero(held)[coverage == 0]] = 0
        self._views: dict[str, tuple[Scaler, Tensor]] = {}
        for name, x in sample.features(rows).items():
            if kind_of(name) not in kinds:
                continue
            x = aligned(name, x, subject) if sample.align else x
            scaler = Scaler.fit(name, x)
            self._views[name] = scaler, scaler(x)

    def fit(self, truth: Truth) -> Probes:
        """Fit each view."""
        probes = Probes({}, {}, self._layout, self._rows)
        for name, (scaler, x) in self._views.items():
            probes.each[name], probes.held_out[name] = self._fit_view(name, scaler, x, truth)
        return probes

    def _fit_view(self, name: str, scaler: Scaler, x: Tensor, truth: Truth) -> tuple[Probe, Tensor]:
        """Fit a view in up to two ways, and add those up to one linear map."""
        task = truth.table, truth.row_weights
        n_electrodes = len(scaler.centre) if name == UNSHARED else 1
        if name == LUNA and len(scaler.centre) > 1:
            fits = _in_time_and_on_average(x, len(scaler.centre), truth, self._folds)
        else:
            fits = {"all": Ridge(x, *task, n_electrodes).fit(self._folds)}
        if kind_of(name) in SPARSE and name != UNSHARED:
            fits["few"] = sparse_ridge(x, *task, self._folds)
        maps, biases, each = {}, {}, {}
        for way, (coefficients, outputs) in fits.items():
            outputs = outputs if name == LUNA else outputs * self._is_judged
            matrix, biases[way] = calibration(outputs, truth)
            maps[way], each[way] = coefficients @ matrix, outputs @ matrix + biases[way]
        stack = Stack.fit(each, truth)
        coefficients, held_out = replace(stack, bias=[0])(maps), stack(each)
        bias = stack(biases) - task[1] @ x / task[1].sum() @ coefficients
        if name == LUNA and self._subject is not None:  # as a network's aligned outputs are
            bias = -scaler(torch.zeros_like(scaler.centre)[None])[0] @ coefficients
            held_out = aligned(LUNA, held_out, self._subject)
        low, high = held_out.aminmax(dim=0)
        limits = torch.stack([low - (high - low) / 2, high + (high - low) / 2])
        return Probe(scaler, coefficients, bias, None if name == LUNA else limits), held_out


def _in_time_and_on_average(
    x: Tensor, n_segments: int, truth: Truth, folds: Sequence[Fold]
) -> dict[str, tuple[Tensor, Tensor]]:
    """Fit LUNA's segments, and their mean; return the coefficients and held-out outputs of each."""

    def damped(rows: Tensor) -> Tensor:
        segments = rows.unflatten(1, (n_segments, -1))
        return (segments - DAMPING * segments.mean(1, keepdim=True)).flatten(1)

    task = truth.table, truth.row_weights
    course, in_time = Ridge(damped(x), *task).fit(folds)
    mean, on_average = Ridge(x.unflatten(1, (n_segments, -1)).mean(1), *task).fit(folds)
    return {
        "all": (damped(course.T).T, in_time),
        "mean": (mean.repeat(n_segments, 1) / n_segments, on_average),
    }


def truth_of(windows: WindowSet, rows: np.ndarray, options: FinetuningOptions) -> Truth:
    """Return the labels of some windows, with their weights."""
    targets, balanced = windows.targets, bool(options.class_weight)
    encoded = torch.from_numpy(targets.encode(windows.label[rows]))
    weights = torch.from_numpy(windows.weights(rows, balanced=balanced))
    return Truth(targets.kind, encoded, weights, len(targets.names), windows.subject[rows])
