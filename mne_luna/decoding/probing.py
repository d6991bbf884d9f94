"""Fitting a linear model on each view of the features, with the network frozen."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..dataset import WindowSet
from ..dataset.sampling import at_most
from ..runtime.runner import Runner
from ..training.options import LUNA, FinetuningOptions
from ..windows import Batch
from .combination import Probe, kind_of
from .features import Features, Layout, extract, frozen_luna, standard_sets
from .features.scaling import Scaler, aligned
from .ridge import Fold, Ridge
from .stacking import Stack, Truth, calibration

# Linear models gain next to nothing from more windows, and the features must fit in memory.
MAX_WINDOWS, MAX_VALUES = 50_000, 2**28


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
        self.layout, self._places = Layout.of(windows, is_used=set(kinds) != {LUNA})
        self.standard = standard_sets(kinds, self.layout, windows.conditions, self._places_of)
        luna = [frozen_luna(runner, windows.conditions, options.pool)] * (LUNA in kinds)
        self.sets = luna + self.standard
        width = sum(x.numel() for x in extract(self.sets, windows, rows[:1], runner).values())
        most, balanced = min(MAX_WINDOWS, MAX_VALUES // width), bool(options.class_weight)
        self.rows = rows[at_most(most, windows.strata[rows], options.seed, balanced=balanced)]
        self._features = extract(self.sets, windows, self.rows, runner)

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


class Prober:
    """Scales the features of some rows once, and fits them to any labels."""

    def __init__(self, sample: Sample, rows: np.ndarray, folds: Sequence[Fold]) -> None:
        self.rows, self._folds, subject = rows, folds, sample.windows.subject[rows]
        self._subject = subject if sample.align else None
        self._views: dict[str, tuple[Scaler, Tensor]] = {}
        for name, x in sample.features(rows).items():
            x = aligned(name, x, subject) if sample.align else x
            scaler = Scaler.fit(name, x)
            self._views[name] = scaler, scaler(x)

    def fit(self, truth: Truth, kinds: Collection[str]) -> Probes:
        """Fit the views of some kinds."""
        probes = Probes({}, {})
        for name, view in self._views.items():
            if kind_of(name) in kinds:
                fit = self._fit_luna if name == LUNA else self._fit_view
                probes.each[name], probes.held_out[name] = fit(*view, truth)
        return probes

    def _fit_view(self, scaler: Scaler, x: Tensor, truth: Truth) -> tuple[Probe, Tensor]:
        ridge = Ridge(x, truth.table, truth.row_weights)
        coefficients, outputs = ridge.fit(self._folds)
        matrix, bias = calibration(outputs, truth)
        coefficients = coefficients @ matrix
        return Probe(
            scaler, coefficients, bias - ridge.centre @ coefficients
        ), outputs @ matrix + bias

    def _fit_luna(self, scaler: Scaler, x: Tensor, truth: Truth) -> tuple[Probe, Tensor]:
        """Fit the segments and their mean, and add them up to the one map that a network holds."""
        n_segments, fits, outputs = len(scaler.centre), {}, {}
        mean, outputs["mean"] = self._fit_view(
            scaler, x.unflatten(1, (n_segments, -1)).mean(1), truth
        )
        fits["mean"] = replace(
            mean, coefficients=mean.coefficients.repeat(n_segments, 1) / n_segments
        )
        if n_segments > 1:
            fits["segments"], outputs["segments"] = self._fit_view(scaler, x, truth)
        stack = Stack.fit(outputs, truth)
        coefficients = replace(stack, bias=[0])({k: one.coefficients for k, one in fits.items()})
        bias, held_out = stack({k: one.bias for k, one in fits.items()}), stack(outputs)
        if self._subject is not None:  # as a network's outputs are, once they have been aligned
            bias = -scaler(torch.zeros_like(scaler.centre)[None])[0] @ coefficients
            held_out = aligned(LUNA, held_out, self._subject)
        return Probe(scaler, coefficients, bias), held_out


def truth_of(windows: WindowSet, rows: np.ndarray, options: FinetuningOptions) -> Truth:
    """Return the labels of some windows, with their weights."""
    targets, balanced = windows.targets, bool(options.class_weight)
    encoded = torch.from_numpy(targets.encode(windows.label[rows]))
    weights = torch.from_numpy(windows.weights(rows, balanced=balanced))
    return Truth(targets.kind, encoded, weights, len(targets.names))
