"""The result of a fine-tuning job, with its tables and files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mne.utils import logger

from ..dataset import WindowSet
from ..dataset.labels import Labels
from ..dataset.splits import Split, Splitter, deal_blocks
from ..decoding.features import LUNA
from ..decoding.metrics import MIN_UNITS, evaluate
from ..decoding.validation import CHANCE
from ..io import Recording
from ..io.tables import write_table
from ..training.records import LOG, MODEL
from ..utils.files import write_json
from ..utils.logs import as_text
from .folder import REPORT
from .reports import write_finetuning_report
from .training_job import BY_RECORDING, FITS, TrainingJob

FORMAT_VERSION = 1
TIME_BLOCKS = 10

_WHOSE = ["recording", "participant_id", "person"]

Table = list[list[Any]]  # with its header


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


def score_tables(metrics: dict[str, Any]) -> dict[str, list[list[str]]]:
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
            units = metrics["resampled"].replace("people", "subjects")
            intervals = f", with 95 % intervals over {n_units} {units}"
            title = f"Scores of {metrics['n_test'][level]} test {level}"
            title += intervals * (n_units >= MIN_UNITS) + ":"
            rows = [[name, *map(cell, scores.values())] for name, scores in methods.items()]
            tables[title] = [["", *methods[LUNA]], *rows]
    return tables


def count_table(windows: WindowSet, splits: Sequence[Split]) -> Table:
    """Return the number of subjects, and of windows of each class, in each set."""
    classes = windows.targets.names if windows.targets.kind == "classes" else ["windows"]
    table = [["", "subjects", *classes]]
    for number, split in enumerate(splits, start=1):
        for name, rows in split._asdict().items():
            counts = np.bincount(windows.strata[rows], minlength=len(classes))
            cells = map(str, [len(set(windows.subject[rows])), *counts])
            table.append([f"fold {number} " * (len(splits) > 1) + name, *cells])
    return table


def split_table(windows: WindowSet, splits: Sequence[Split], recordings: list[Recording]) -> Table:
    """Return the sets that each recording's windows are in."""
    table: Table = [[*_WHOSE, "fold", "split", "windows", "first_onset", "last_onset"]]
    for number, split in enumerate(splits, start=1):
        sets = split._asdict().items()
        parts = [(name, some) for name, rows in sets for some in windows.by_recording(rows)]
        for name, some in sorted(parts, key=lambda part: windows.recording[part[1][0]]):
            times = windows.onset[some[[0, -1]]].round(6)
            table.append([*_whose(windows, recordings, some[0]), number, name, len(some), *times])
    return table


def write_evaluation(
    job: TrainingJob,
    splitter: Splitter,
    splits: Sequence[Split],
    labels: Labels,
    predicted: dict[str, np.ndarray],
    notes: list[str],
) -> Evaluation:
    """Write the predictions for the test windows, the metrics and the report."""
    windows, classes, fold = splitter.windows, labels.classes, np.zeros(len(splitter.windows), int)
    for number, split in enumerate(splits, start=1):
        fold[split.test] = number
    rows, y, units = np.flatnonzero(fold), windows.label, windows.subject.copy()
    if classes:  # guessing a class that is never right is no fair rival
        predicted[CHANCE] *= np.isin(range(len(classes)), y[rows])
    levels = {"windows": (rows, {method: table[rows] for method, table in predicted.items()})}
    if is_alone := len(windows.subjects) == 1:
        units[rows] = deal_blocks(np.zeros(len(rows), int), TIME_BLOCKS)
    elif not labels.onsets:
        each = windows.by_recording(rows)
        means = {k: np.round([x[some].mean(0) for some in each], 12) for k, x in predicted.items()}
        levels["recordings"] = np.array([some[0] for some in each]), means
    n_test = {level: len(some) for level, (some, _) in levels.items()}
    metrics: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "target": labels.options.target,
        "classes": classes,
        "folds": len(splits),
        "split_by": sorted(splitter.by),
        "resampled": "blocks of time" if is_alone else "people",
        "n_test": n_test | {"resampled": len(set(units[rows]))},
        "notes": notes,
    }
    for level, (some, methods) in levels.items():
        score = partial(evaluate, y[some], units=units[some], centres=methods[CHANCE])
        metrics[level], scores = {k: score(table) for k, table in methods.items()}, methods[LUNA]
        columns: dict[str, Any] = {}
        if level == "windows":
            columns["onset"] = (windows.onset[some] + (labels.tmin or 0)).round(6)
            columns["duration"] = np.full(len(some), round(labels.window, 6))
        columns |= {"fold": fold[some], "true": y[some].ravel(), "predicted": scores[:, 0]}
        if classes:
            columns["true"], columns["predicted"] = np.take(classes, [y[some], scores.argmax(1)])
            columns |= {f"probability_{c}": p for c, p in zip(classes, scores.T, strict=True)}
        cells = zip(some, *(column.tolist() for column in columns.values()), strict=True)
        table = ([*_whose(windows, job.recordings, i), *rest] for i, *rest in cells)
        name = "predictions.tsv" if level == "windows" else BY_RECORDING
        write_table(job.path / name, [*_WHOSE, *columns], table)
    write_json(job.path / "metrics.json", metrics)
    tables = score_tables(metrics) | {"Windows in each set:": count_table(windows, splits)}
    logs, report = job.folder.files(f"{FITS}/*/{LOG}"), job.path / REPORT
    write_finetuning_report(report, metrics, tables, y[rows], predicted[LUNA][rows], logs)
    logger.info(f"{job.path} has the model, its predictions and {REPORT}")
    return Evaluation(metrics, job.path / MODEL, report)


def _whose(windows: WindowSet, recordings: Sequence[Recording], window: int) -> list[str]:
    recording = recordings[windows.recording[window]]
    subject = windows.subjects[windows.subject[window]]
    label = recording.entities.get("subject", subject).removeprefix("sub-")
    return [recording.name, f"sub-{label}", subject]
