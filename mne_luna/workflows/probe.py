"""A labelled task on which pretraining can be followed."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from mne.utils import logger

from ..dataset import Splitter
from ..dataset.labels import Labelling, Labels
from ..dataset.sampling import at_most
from ..dataset.splits import check_splits
from ..decoding.combination import COMBINED
from ..decoding.controls import label_level
from ..decoding.metrics import unit_means
from ..decoding.probing import Sample
from ..decoding.validation import CrossValidation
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

    def __init__(self, job: TrainingJob, labelling: Labelling, seed: int) -> None:
        """``job`` must not be the one that trains, as recordings without labels are skipped."""
        self._job, self._labels = job, Labels(job.selection, labelling)
        self._options = FinetuningOptions(LUNA, frozen=True, seed=seed)

    def scorer(self, runner: Runner) -> Callable[[], float]:
        """Prepare the windows; return what gives the balanced accuracy, or R², at that moment."""
        from sklearn.metrics import balanced_accuracy_score, r2_score

        job, labels, options = self._job, self._labels, self._options
        chosen = [one for one in labels.values if one in job.plans]
        windows = job.labelled(labels, chosen, report=False)
        windows = windows[at_most(MAX_WINDOWS, windows.strata, options.seed, balanced=True)]
        splitter, n_subjects = Splitter(windows, options.seed), len(set(windows.subject))
        splits = splitter.with_folds(min(N_FOLDS, n_subjects) if n_subjects > 1 else N_FOLDS)
        check_splits(windows, splits)
        level = label_level(windows, windows.recording)
        units = {"subjects": windows.subject, "recordings": windows.recording}
        first, mean = unit_means(units.get(level, splitter.everything))
        logger.info(f"The probe scores {len(first)} {level}, of {len(job.recordings)} recordings")

        def score() -> float:
            now = runner.of(runner.model)  # a runner keeps the weights that it first saw
            sample = Sample(windows, splitter.everything, [LUNA], options, now)
            validation = CrossValidation(splitter, splits, options, now, sample, windows.recording)
            predicted = np.zeros((len(windows), len(windows.targets.names)))
            for split in splits:
                rows, tested = validation.test(split, validation.fit(split, None, None))
                predicted[rows] = tested[COMBINED]
            if windows.targets.kind == "classes":
                guess = (mean @ predicted).argmax(1)
                return float(balanced_accuracy_score(windows.label[first], guess))
            return float(r2_score(windows.label[first], mean @ predicted))

        return score
