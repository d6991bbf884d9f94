"""Fitting on each split, and predicting its test windows by every method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from mne.utils import logger

from ..dataset import Split, Splitter, WindowSet
from ..runtime.devices import usual_torch_state
from ..runtime.runner import Runner
from ..training.options import FEATURES, LUNA, STANDARD, FinetuningOptions
from ..utils.helpers import chunks
from ..utils.logs import progress_bar
from .combination import COMBINED
from .controls import from_setup, permuted
from .features import extract, tuned_luna
from .fitting import Fitted, Methods, check_alignment, combine, fit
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
        check_alignment(windows, options)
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

    @usual_torch_state()
    def run(self, folder: Path | None = None) -> tuple[Predictions, list[Fitted]]:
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
            targets, tuned = fitted.predictor.targets, self.runner.of(fitted.predictor.network)
            for rows in self._in_parts(split.test):
                features = self.sample.features(rows)
                if fitted.predictor.is_tuned:
                    features = features | extract([tuned_luna(tuned)], self.windows, rows, tuned)
                outputs = fitted.methods.outputs(features, self.windows.subject[rows])
                for method in (COMBINED, *methods):
                    predicted[method][rows] = targets.decode(
                        fitted.methods.stacks[method](outputs).numpy()
                    )
            predicted[CHANCE][split.test] = targets.decode(np.zeros((1, shape[1])))
            predicted[SETUP][split.test] = from_setup(self.windows, split)
            fits.append(fitted)
            if is_one_of_many:  # a network for each of many folds would fill the memory
                fitted.predictor.network = self.runner.network
        return predicted, fits

    @usual_torch_state()
    def under_permutations(self, n: int) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """Fit again, with the network frozen, to the true labels and then to ``n`` permutations.

        Return the windows that are tested, and for each fit their labels and their predictions.
        """
        windows, options, sample = self.windows, self.options, self.sample
        rng, fold = np.random.default_rng(options.seed), self.fold
        tested = sample.rows[fold[sample.rows] > 0]
        seeds = [None, *rng.integers(2**32, size=n)]
        predicted = np.zeros((n + 1, len(tested), len(windows.targets.names)), np.float32)
        labels, bar = [], progress_bar(len(self.splits) * (n + 1), "Permuting", "fits")
        for number, split in enumerate(self.splits, start=1):
            seen, own = np.union1d(*split[:2]), fold[tested] == number
            rows = np.intersect1d(sample.rows, seen if options.refit else split.training)
            prober = Prober(sample, rows, self.splitter.inner_folds(rows))
            features = sample.features(tested[own])
            for index, seed in enumerate(seeds):
                order = (
                    self.splitter.everything
                    if seed is None
                    else permuted(windows, self.recording, fold, seed)
                )
                y = windows.label[order]
                other = replace(windows, label=y, targets=windows.targets.scaled_to(y[seen]))
                truth = truth_of(other, rows, options)
                probes = prober.fit(truth, options.kinds)
                combination = combine(sample, probes, truth, {COMBINED: options.kinds})
                some = {name: features[name] for name in probes.each}
                views = combination.outputs(some, windows.subject[tested[own]])
                outputs = combination.stacks[COMBINED](views)
                predicted[index, own] = other.targets.decode(outputs.numpy())
                labels += [y[tested]] * (number == 1)
                bar.update_with_increment_value(1)
        return tested, labels, predicted

    def _in_parts(self, rows: np.ndarray) -> list[np.ndarray]:
        if not self.options.align:
            return chunks(rows, TEST_WINDOWS)
        subject = self.windows.subject[rows]
        return [rows[subject == own] for own in np.unique(subject)]
