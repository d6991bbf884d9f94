"""Fitting the model and the baselines in each fold of a study."""

import numpy as np
import torch
from mne.utils import logger

from ..datasets.study import TEST, TRAINING, VALIDATION, Division
from ..decoding.baselines import baseline_features
from ..decoding.fitting import FEW_WINDOWS, Fitter
from ..decoding.predictor import Predictor
from ..decoding.probe import MAX_WINDOWS
from ..inference.lending import model_for_inference
from ..inputs.conditions import Conditions
from ..model.luna import Luna
from ..training.finetuning import Labelled
from ..training.records import FileRecords
from ..training.targets import Targets
from .evaluation import CHANCE, MODEL
from .job import Job
from .outcome import Outcome


class Experiment:
    """The fits of one job, from the network ``start``, which is in eval mode on the device."""

    def __init__(
        self, job: Job, division: Division, fitter: Fitter, start: Luna, name: str
    ) -> None:
        self.job, self.division, self.fitter, self.start = job, division, fitter, start
        self.study, self.start_name = division.study, name
        self.each = [entry.conditions() for entry in self.study.entries]
        self.conditions = Conditions.common(self.each)
        self._all_views: list[np.ndarray] = []

    def run(self, outcome: Outcome) -> Predictor:
        """Give ``outcome`` each method's predictions, and return the model to keep."""
        folds, is_first, n_windows = self.division.folds, self.job.ranks.is_first, len(self.study.y)
        if is_first:
            self.job.folder.fits.mkdir(exist_ok=True)
            outcome.write_split()
        # So that the starting encoder sees each window once, not once in each fold.
        if len(folds) > 1 and n_windows <= (
            MAX_WINDOWS if self.fitter.tuning.frozen else FEW_WINDOWS
        ):
            self._all_views = self._views(np.arange(n_windows))
        electrodes = [conditions.electrodes for conditions in self.each]
        baselines = baseline_features(self.study.windows, electrodes) if is_first else {}
        for number, sides in enumerate(folds, start=1):
            if len(folds) > 1:
                logger.info(f"Fold {number} of {len(folds)}")
            predictor = self._fit(sides, f"fold-{number}" if len(folds) > 1 else "final")
            targets, test = predictor.targets, sides == TEST
            outputs = self._outputs(predictor.network, test)
            outcome.record(MODEL, test, targets.decode(outputs))
            for name, features in baselines.items():
                outcome.record(name, test, self._baseline(features, sides, targets))
            outcome.record(CHANCE, test, targets.decode(np.zeros_like(outputs)))
        if self.division.final is None:
            return predictor
        logger.info("Fitting the model to keep, on all folds")
        return self._fit(self.division.final, "final")

    def _fit(self, sides: np.ndarray, name: str) -> Predictor:
        study, labels, folder = self.study, self.study.labels, self.job.folder.fits / name
        used, held = _fitted_on(sides)
        data = Labelled(study.windows[used], study.y[used])
        targets = (
            Targets("classes", labels.classes)
            if labels.classes
            else Targets.for_values(["value"], data.y)
        )
        if self.job.ranks.is_first:
            folder.mkdir(exist_ok=True)
        records = FileRecords(folder)
        network = self.fitter.fit(
            self.start, targets, data, held, records, lambda rows: self._views(used[rows])
        )
        subjects = self.job.subjects(study.sources[i] for i in np.unique(data.windows.owners))
        network.history.append({"job": "finetune", "init": self.start_name, "subjects": subjects})
        return Predictor(
            network, targets, self.conditions, labels.events, labels.column, labels.spared
        )

    def _views(self, rows: np.ndarray) -> list[np.ndarray]:
        if self._all_views:
            return [view[rows] for view in self._all_views]
        windows, around_events = self.study.windows[rows], self.conditions.around_events
        return self.fitter.views(self.start, windows, around_events=around_events)

    def _outputs(self, fitted: Luna, test: np.ndarray) -> np.ndarray:
        if self.fitter.tuning.frozen and self._all_views and (readout := fitted.readout):
            view = next(view for view in self._all_views if view.shape[1] == len(readout.centre))
            return readout.of_means(torch.from_numpy(view[test])).detach().numpy()
        with model_for_inference(fitted, self.fitter.device) as (network, _):
            return self.fitter.apply(network.classify, self.study.windows[test])

    def _baseline(self, features: np.ndarray, sides: np.ndarray, targets: Targets) -> np.ndarray:
        used, held = _fitted_on(sides)
        probe = self.fitter.fit_baseline(
            lambda rows: [features[used[rows]]], targets, self.study.y[used], held
        )
        return targets.decode(probe(features[sides == TEST]))


def _fitted_on(sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the windows for training and validation, and which of them are for validation."""
    used = np.flatnonzero(np.isin(sides, [TRAINING, VALIDATION]))
    return used, sides[used] == VALIDATION
