"""The files of a fine-tuning job: its split, predictions and metrics."""

from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from mne.utils import logger

from ..datasets.folds import deal_blocks
from ..datasets.study import SIDES, TEST, UNUSED, Division
from ..decoding.metrics import evaluate
from ..utils.tables import write_json, write_table
from .evaluation import CHANCE, MODEL, Evaluation, score_tables
from .job import Job
from .reports import write_finetuning_report

FORMAT_VERSION = 1
TIME_BLOCKS = 10

_WHOSE = ("recording", "participant_id", "person")


class Outcome:
    """Collects each method's predictions for the test windows, and writes the results."""

    def __init__(self, job: Job, division: Division) -> None:
        self.job, self.division, self.study = job, division, division.study
        self.tested = division.tested
        self.predicted: dict[str, np.ndarray] = {}

    def record(self, method: str, windows: np.ndarray, scores: np.ndarray) -> None:
        """Take a method's probabilities, or values, for the test windows of one fold."""
        table = self.predicted.setdefault(method, np.zeros((len(windows), scores.shape[1])))
        table[windows] = scores

    def write_split(self) -> None:
        """List the sides that each recording's windows are on."""
        study, rows = self.study, []
        bounds = np.searchsorted(study.windows.owners, np.arange(len(study.sources) + 1))
        for number, sides in enumerate(self.division.folds, start=1):
            for first, stop in pairwise(bounds):
                own, onsets = sides[first:stop], study.onsets[first:stop]
                for side in sorted(set(own.tolist()) - {UNUSED}):
                    times = onsets[own == side].round(6)
                    about = [SIDES[side], len(times), times[0], times[-1]]
                    rows.append([*self._whose(first), number, *about])
        columns = ["fold", "split", "windows", "first_onset", "last_onset"]
        write_table(self.job.folder.split, [*_WHOSE, *columns], rows)

    def write(self, target: str, notes: list[str]) -> Evaluation:
        """Write the predictions, the metrics and the report."""
        study, folder, rows = self.study, self.job.folder, np.flatnonzero(self.tested)
        if classes := study.labels.classes:  # guessing a class that is never right is no fair rival
            self.predicted[CHANCE] *= np.isin(range(len(classes)), study.y[rows])
        resampled, units = self._units(rows)
        levels = {"windows": (rows, {k: table[rows] for k, table in self.predicted.items()})}
        self._write_predictions(folder.predictions, *levels["windows"], timed=True)
        if not study.labels.cuts and not study.has_one_person:
            _, firsts, sizes = np.unique(
                study.windows.owners[rows], return_index=True, return_counts=True
            )
            sums = {k: np.add.reduceat(table, firsts) for k, table in levels["windows"][1].items()}
            means = {k: (table / sizes[:, None]).round(12) for k, table in sums.items()}
            levels["recordings"] = rows[firsts], means
            self._write_predictions(folder.by_recording, *levels["recordings"], timed=False)
        metrics: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "target": target,
            "classes": study.labels.classes,
            "folds": len(self.division.folds),
            "split_by": sorted(self.division.by),
            "resampled": resampled,
            "n_test": {k: len(some) for k, (some, _) in levels.items()},
            "notes": notes,
        }
        metrics["n_test"]["resampled"] = len(set(units[rows]))
        for level, (some, methods) in levels.items():
            score = partial(evaluate, study.y[some], units=units[some], centres=methods[CHANCE])
            metrics[level] = {method: score(table) for method, table in methods.items()}
        write_json(folder.metrics, metrics)
        tables = score_tables(metrics) | {"Windows on each side:": self.division.counts()}
        some, methods = levels["windows"]
        write_finetuning_report(folder, metrics, tables, study.y[some], methods[MODEL])
        logger.info(f"{folder.path} has the model, its predictions and {folder.report.name}")
        return Evaluation(metrics, folder.model, folder.report)

    def _whose(self, window: int) -> list[str]:
        source = self.job.sources[self.study.sources[self.study.windows.owners[window]]]
        assert source.file
        return [source.name, f"sub-{source.file.subject}", str(self.study.people[window])]

    def _units(self, rows: np.ndarray) -> tuple[str, np.ndarray]:
        """Return what the bootstrap resamples, and which of those each window is in."""
        if not self.study.has_one_person:
            return "people", self.study.people
        blocks = np.zeros(len(self.tested), int)
        blocks[rows] = deal_blocks(np.zeros(len(rows), int), TIME_BLOCKS)
        return "blocks of time", blocks

    def _write_predictions(
        self, path: Path, rows: np.ndarray, methods: dict[str, np.ndarray], *, timed: bool
    ) -> None:
        study, classes, scores = self.study, self.study.labels.classes, methods[MODEL]
        start = next((cuts.tmin or 0.0 for cuts in study.labels.cuts.values()), 0.0)
        columns: dict[str, Any] = {}
        if timed:
            columns["onset"] = (study.onsets[rows] + start).round(6)
            columns["duration"] = np.full(len(rows), round(study.labels.window, 6))
        columns["fold"] = 1 + np.argmax([sides[rows] == TEST for sides in self.division.folds], 0)
        if classes:
            columns["true"] = np.take(classes, study.y[rows])
            columns["predicted"] = np.take(classes, scores.argmax(1))
            columns |= {f"probability_{c}": p for c, p in zip(classes, scores.T, strict=True)}
        else:
            columns |= {"true": study.y[rows, 0], "predicted": scores[:, 0]}
        cells = zip(rows, *(column.tolist() for column in columns.values()), strict=True)
        write_table(path, [*_WHOSE, *columns], ([*self._whose(i), *rest] for i, *rest in cells))
