"""The result of a fine-tuning job, and its tables of scores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..decoding.metrics import MIN_UNITS
from ..utils.tables import as_text

MODEL, CHANCE = "LUNA", "chance"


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
            intervals = f", with 95 % intervals over {n_units} {metrics['resampled']}"
            title = f"Scores of {metrics['n_test'][level]} test {level}"
            title += intervals * (n_units >= MIN_UNITS) + ":"
            rows = [[name, *map(cell, scores.values())] for name, scores in methods.items()]
            tables[title] = [["", *methods[MODEL]], *rows]
    return tables
