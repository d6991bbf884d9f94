"""Fitting on each split, and predicting its test windows by every method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from mne.utils import logger
from torch import Tensor

from ..dataset import Split, Splitter, WindowSet
from ..runtime.devices import usual_torch_state
from ..runtime.runner import Runner
from ..training.options import FEATURES, LUNA, STANDARD, FinetuningOptions
from ..utils.helpers import chunks
from ..utils.logs import progress_bar
from .combination import COMBINED, kind_of
from .controls import from_setup, permuted
from .explaining import Explainer
from .features import extract, tuned_luna
from .fitting import Fitted, Methods, check_options, combine, fit
from .metrics import unit_means
from .probing import Prober, Sample, truth_of

# The methods besides the combined one and the standard kinds
ALL, ALONE, TOGETHER, SETUP, CHANCE = "LUNA + standard", "LUNA", "standard", "set-up", "chance"
TEST_WINDOWS = 4096  # whose features are held at once

Predictions = dict[str, np.ndarray]  # for each method, a row for every window


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Scores one set of options on some splits, all from one extraction of the features."""

    splitter: Splitter
    splits: Sequence[Split]
    options: FinetuningOptions
    runner: Runner
    sample: Sample
    recording: np.ndarray  # of each window, as the user would count them

    @classmethod
    @usual_torch_state()
    def of(
        cls,
        splitter: Splitter,
        splits: Sequence[Split],
        options: FinetuningOptions,
        runner: Runner,
        recording: np.ndarray | None = None,
    ) -> "CrossValidation":
        """Extract the features."""
        windows = splitter.windows
        check_options(windows, options)
        sample = Sample(windows, splitter.everything, FEATURES, options, runner)
        recording = windows.recording if recording is None else recording
        return cls(splitter, splits, options, runner, sample, recording)

    @property
    def windows(self) -> WindowSet:
        """All windows."""
        return self.splitter.windows

    @property
    def fold(self) -> np.ndarray:
        """The split in which each window is tested, from 1; or 0."""
        fold = np.zeros(len(self.windows), int)
        for number, split in enumerate(self.splits, start=1):
            fold[split.test] = number
        return fold

    def fit(self, split: Split, methods: Methods | None, folder: Path | None) -> Fitted:
        """Fit on one split."""
        return fit(self.splitter, split, self.options, self.runner, self.sample, methods, folder)

    def test(self, split: Split, fitted: Fitted) -> tuple[np.ndarray, Predictions]:
        """Return a split's test windows, and each method's predictions for them."""
        predictor, combination, _ = fitted
        tuned, parts = self.runner.of(predictor.network), self._in_parts(split.test)
        answers: dict[str, list[Tensor]] = {method: [] for method in combination.methods}
        for some in parts:
            features = self.sample.features(some)
            if predictor.is_tuned:
                features = features | extract([tuned_luna(tuned)], self.windows, some, tuned)
            outputs = combination.outputs(features, self.windows.subject[some])
            coverage = self.sample.coverage(some, combination.layout)
            for method, own in answers.items():
                own.append(combination.weighed(method, outputs, coverage))
        rows = np.concatenate(parts)
        when = self.windows.timeline[rows]
        found = {k: combination.in_context(k, torch.cat(own), when) for k, own in answers.items()}
        return rows, {k: predictor.targets.decode(x.numpy()) for k, x in found.items()}

    @usual_torch_state()
    def run(
        self, folder: Path | None = None, explainer: Explainer | None = None
    ) -> tuple[Predictions, list[Fitted]]:
        """Return the predictions for the test windows, and the fit on each split."""
        methods: Methods = {ALL: FEATURES} if len(self.options.kinds) < len(FEATURES) else {}
        methods |= {ALONE: [LUNA], TOGETHER: STANDARD, **{name: [name] for name in STANDARD}}
        shape, fits = (len(self.windows), len(self.windows.targets.names)), []
        predicted = {name: np.zeros(shape) for name in (COMBINED, *methods, SETUP, CHANCE)}
        for number, split in enumerate(self.splits, start=1):
            if is_one_of_many := len(self.splits) > 1:
                logger.info(f"Fold {number} of {len(self.splits)}")
            name = f"fold-{number}" if is_one_of_many else "final"
            fitted = self.fit(split, methods, folder and folder / name)
            rows, tested = self.test(split, fitted)
            for method, some in tested.items():
                predicted[method][rows] = some
            targets = fitted.predictor.targets
            predicted[CHANCE][split.test] = targets.decode(np.zeros((1, shape[1])))
            predicted[SETUP][split.test] = from_setup(self.windows, split)
            if explainer:
                score = fitted.predictor.scorer(self.runner.of(fitted.predictor.network))
                explainer.add(split.test, score, len(self.splits))
            fits.append(fitted)
            if is_one_of_many:  # a network for each of many folds would fill the memory
                fitted.predictor.network = self.runner.network
        return predicted, fits

    @usual_torch_state()
    def under_permutations(self, n: int, unit: np.ndarray) -> np.ndarray:
        """Score a frozen decoder on the true labels, and then on ``n`` permutations of them.

        The score is the balanced accuracy, or the mean absolute error, of each window's ``unit``.
        """
        windows, options, sample, fold = self.windows, self.options, self.sample, self.fold
        seeds = np.random.default_rng(options.seed).integers(2**32, size=n).tolist()
        is_classes, n_outputs = windows.targets.kind == "classes", len(windows.targets.names)
        sums, counts = np.zeros((2, n + 1, n_outputs))  # of hits in each class, or of errors
        bar = progress_bar(len(self.splits) * (n + 1), "Permuting", "fits")
        for split in self.splits:
            rows, tested = sample.rows_to_fit(split), np.intersect1d(sample.rows, split.test)
            prober = Prober(sample, rows, self.splitter.inner_folds(rows), options.kinds)
            features = {
                k: x for k, x in sample.features(tested).items() if kind_of(k) in options.kinds
            }
            first, mean = unit_means(unit[tested])
            for index, seed in enumerate([None, *seeds]):
                other = windows if seed is None else permuted(windows, self.recording, fold, seed)
                other = replace(other, targets=other.targets.scaled_to(other.label[rows]))
                truth, y = truth_of(other, rows, options), other.label[tested[first]]
                fitted = combine(sample, prober.fit(truth), truth, {COMBINED: options.kinds})
                outputs = fitted.outputs(features, windows.subject[tested])
                answer = fitted.weighed(COMBINED, outputs, sample.coverage(tested, fitted.layout))
                answer = fitted.in_context(COMBINED, answer, windows.timeline[tested])
                found = mean @ other.targets.decode(answer.numpy())
                each = found.argmax(1) == y if is_classes else np.abs(found - y)[:, 0]
                codes = y if is_classes else np.zeros(len(y), int)
                sums[index] += np.bincount(codes, each, n_outputs)
                counts[index] += np.bincount(codes, minlength=n_outputs)
                bar.update_with_increment_value(1)
        return (sums / np.maximum(counts, 1)).sum(1) / (counts > 0).sum(1)

    def _in_parts(self, rows: np.ndarray) -> list[np.ndarray]:
        if not self.options.align:
            return chunks(rows, TEST_WINDOWS)
        subject = self.windows.subject[rows]
        return [rows[subject == own] for own in np.unique(subject)]
