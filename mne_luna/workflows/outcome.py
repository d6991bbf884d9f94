"""What a fine-tuning job found: its counts, predictions and metrics, and their files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mne.utils import logger

from ..datasets.bids import plain_label
from ..datasets.folds import deal_blocks
from ..datasets.study import SIDES, TEST, UNUSED, Division
from ..decoding.metrics import evaluate
from ..model.luna import Luna
from ..utils.checks import listing
from ..utils.logs import warn
from ..utils.tables import as_text, write_json, write_table
from .job import Job
from .pages import write_finetuning_report

FORMAT_VERSION = 1
MODEL, CHANCE = "LUNA", "chance"
TIME_BLOCKS = 10

Table = list[list[str]]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What :func:`finetune` found. Print it for the table of scores.

    Attributes
    ----------
    metrics : dict
        The content of ``metrics.json``. ``metrics["windows"]["LUNA"]["auroc"]``, for example,
        has a ``value`` and an ``interval``.
    model : Path
        The fitted model, for :func:`read_estimator` and :func:`predict`.
    report : Path
        An HTML report.
    """

    metrics: dict[str, Any]
    model: Path
    report: Path

    def __repr__(self) -> str:
        tables = [f"{title}\n{as_text(rows)}" for title, rows in score_tables(self.metrics).items()]
        return "\n\n".join([*tables, *self.metrics["notes"]])


def score_tables(metrics: dict[str, Any]) -> dict[str, Table]:
    """Return a table of methods by metrics for each level, under its title."""

    def cell(score: dict[str, Any]) -> str:
        if score["value"] is None:
            return "n/a"
        interval = " ({:.2f} to {:.2f})".format(*score["interval"]) if score["interval"] else ""
        return f"{score['value']:.3f}{interval}"

    tables = {}
    for level in ("windows", "recordings"):
        if methods := metrics.get(level):
            n_units = metrics["n_test"]["resampled"]
            intervals = f", with 95 % intervals over {n_units} {metrics['resampled']}"
            title = f"Scores of {metrics['n_test'][level]} test {level}{intervals * (n_units > 1)}:"
            rows = [[name, *map(cell, scores.values())] for name, scores in methods.items()]
            tables[title] = [["", *methods[MODEL]], *rows]
    return tables


def count_table(division: Division) -> Table:
    """Return the people, and the windows of each class, on each side of each fold."""
    study, classes = division.study, division.study.labels.classes or ["windows"]
    rows = [["", "people", *classes]]
    for number, sides in enumerate(division.folds, start=1):
        fold = f"fold {number} " * (len(division.folds) > 1)
        for code, side in enumerate(SIDES):
            counts = np.bincount(study.strata[sides == code], minlength=len(classes))
            rows.append([fold + side, *map(str, [len(set(study.people[sides == code])), *counts])])
    return rows


def describe_division(division: Division) -> str:
    """Return the counts as text."""
    return f"Windows of {division.study.labels.window:g} s:\n{as_text(count_table(division))}"


class Outcome:
    """Collects each method's predictions for the test windows, and writes the results."""

    def __init__(self, job: Job, division: Division, target: str, start: Luna) -> None:
        self.job, self.division, self.study, self.target = job, division, division.study, target
        self.tested = np.any([sides == TEST for sides in division.folds], axis=0)
        self.predicted: dict[str, np.ndarray] = {}
        limits, leaks = self._notes_on_split(), self._notes_on_start(start)
        self.notes = limits + leaks
        for note in self.notes:
            (warn if note in leaks else logger.info)(note)

    def record(self, method: str, windows: np.ndarray, scores: np.ndarray) -> None:
        """Take a method's probabilities, or values, for the test windows of one fold."""
        table = self.predicted.setdefault(method, np.zeros((len(windows), scores.shape[1])))
        table[windows] = scores

    def write_split(self) -> None:
        """List the sides that each recording's windows are on."""
        study, rows = self.study, []
        bounds = np.searchsorted(study.windows.owners, np.arange(len(study.sources) + 1))
        for number, sides in enumerate(self.division.folds, start=1):
            for first, stop in zip(bounds[:-1], bounds[1:], strict=True):  # noqa: RUF007
                own, onsets = sides[first:stop], study.onsets[first:stop]
                for side in sorted(set(own.tolist()) - {UNUSED}):
                    times = onsets[own == side].round(6)
                    about = [SIDES[side], len(times), times[0], times[-1]]
                    rows.append([*self._whose(first), number, *about])
        columns = ["fold", "split", "windows", "first_onset", "last_onset"]
        write_table(self.job.folder.split, [*_WHOSE, *columns], rows)

    def write(self) -> Evaluation:
        """Write the predictions, the metrics and the report."""
        study, folder, rows = self.study, self.job.folder, np.flatnonzero(self.tested)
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
            "target": self.target,
            "classes": study.labels.classes,
            "folds": len(self.division.folds),
            "split_by": sorted(self.division.by),
            "resampled": resampled,
            "n_test": {k: len(some) for k, (some, _) in levels.items()},
            "notes": self.notes,
        }
        metrics["n_test"]["resampled"] = len(set(units[rows]))
        for level, (some, methods) in levels.items():
            metrics[level] = {
                k: evaluate(study.y[some], t, units[some]) for k, t in methods.items()
            }
        write_json(folder.metrics, metrics)
        tables = score_tables(metrics) | {"Windows on each side:": count_table(self.division)}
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

    def _notes_on_split(self) -> list[str]:
        study, notes = self.study, []
        if study.has_one_person:
            how = {"run": "by run", "time": "in time"}
            notes.append(
                f"All recordings are of one person, so they are split "
                f"{' and '.join(how[by] for by in sorted(self.division.by & set(how)))}, with no "
                "overlapping windows. The scores say nothing about other people."
            )
        elif (n_people := len(set(study.people[self.tested]))) < 5:
            notes.append(
                f"With {n_people} in the test set, there are too few people for a reliable score "
                "or interval. folds= tests on everyone."
            )
        tested = set(study.strata[self.tested].tolist())
        if absent := [c for i, c in enumerate(study.labels.classes or []) if i not in tested]:
            notes.append(f"The test set has no window of {listing(absent)}.")
        return notes

    def _notes_on_start(self, start: Luna) -> list[str]:
        """Say if the starting weights have seen a test person, under any of their labels."""
        job, study, notes = self.job, self.study, []
        stores = np.unique(study.windows.owners[self.tested])
        people = {job.people[study.sources[store]] for store in stores}
        tested = job.subjects(i for i, person in enumerate(job.people) if person in people)
        for entry in start.history:
            for dataset, labels in entry.get("subjects", {}).items():
                seen = set(map(plain_label, labels))
                if both := [s for s in tested.get(dataset, []) if plain_label(s) in seen]:
                    how = "pretrained" if entry.get("job") == "pretrain" else "fine-tuned"
                    notes.append(
                        f"The starting weights were {how} on the test subjects {listing(both)} "
                        f"of {dataset!r}, so the scores may be too good."
                    )
        return notes


_WHOSE = ("recording", "participant_id", "person")
