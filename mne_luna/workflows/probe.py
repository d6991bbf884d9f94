"""A labelled task on which pretraining can be followed."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from mne.utils import logger

from ..dataset import Splitter
from ..dataset.labels import Labelling, Labels
from ..dataset.sampling import at_most
from ..dataset.splits import check_splits
from ..decoding.controls import label_level
from ..decoding.fitting import fit
from ..decoding.metrics import unit_means
from ..decoding.probing import Sample
from ..runtime.runner import Runner
from ..training.options import LUNA, FinetuningOptions
from ..utils.checks import check_choice
from .training_job import TrainingJob

MAX_WINDOWS, N_FOLDS = 2000, 5


def as_labelling(probe: str | Mapping[str, Any]) -> Labelling:
    """Check a ``probe=`` argument."""
    given: Mapping[str, Any] = probe if isinstance(probe, Mapping) else {"target": probe}
    unset: dict[str, Any] = dict.fromkeys(field.name for field in fields(Labelling))
    for name in given:
        check_choice("A key of probe", name, unset)
    return Labelling(**{**unset, **given})


class ProbeTask:
    """Cross-validates a linear model on a frozen network, by subject."""

    def __init__(self, job: TrainingJob, labels: Labels, seed: int) -> None:
        """``job`` must not be the one that trains, as recordings without labels are skipped."""
        job.reports = False
        windows = job.labelled(labels, [one for one in labels.values if one in job.plans])
        windows = windows[at_most(MAX_WINDOWS, windows.strata, seed, balanced=True)]
        self._splitter, n_subjects = Splitter(windows, seed), len(set(windows.subject))
        folds = self._splitter.deal(min(N_FOLDS, n_subjects) if n_subjects > 1 else N_FOLDS)
        self._splits = [self._splitter.with_test(folds == fold) for fold in np.unique(folds)]
        check_splits(windows, self._splits)
        level = label_level(windows, windows.recording)
        units = {"subjects": windows.subject, "recordings": windows.recording}
        self._first, self._mean = unit_means(units.get(level, self._splitter.everything))
        logger.info(
            f"The probe scores {len(self._first)} {level}, of {len(job.recordings)} recordings"
        )
        self._options = FinetuningOptions(LUNA, frozen=True, seed=seed)

    def __call__(self, runner: Runner) -> float:
        """Return the balanced accuracy, or R², of the runner's network as it is now."""
        from sklearn.metrics import balanced_accuracy_score, r2_score

        splitter, windows = self._splitter, self._splitter.windows
        sample = Sample(windows, splitter.everything, [LUNA], self._options, runner)
        predicted = np.zeros((len(windows), len(windows.targets.names)))
        for split in self._splits:
            predictor, combination, _ = fit(splitter, split, self._options, runner, sample)
            outputs = combination.outputs(sample.features(split.test))[LUNA]
            predicted[split.test] = predictor.targets.decode(outputs.numpy())
        y, predicted = windows.label[self._first], self._mean @ predicted
        if windows.targets.kind == "classes":
            return float(balanced_accuracy_score(y, predicted.argmax(1)))
        return float(r2_score(y, predicted))
