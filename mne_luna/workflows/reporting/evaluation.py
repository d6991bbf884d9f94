"""The result of scoring a decoder, and the tables that a run keeps of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...dataset import Split, WindowSet
from ...dataset.labels import Labels
from ...decoding.combination import COMBINED
from ...decoding.explaining import Explainer, Explanation
from ...decoding.validation import CrossValidation
from ...io import Recording
from ...io.tables import write_table
from ...utils.docs import fill_doc
from ...utils.logs import as_text
from ..training_job import PREDICTIONS, TrainingJob
from .scores import Level, findings, score_tables, words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WHOSE = ["recording", "participant_id", "person"]

Table = list[list[Any]]  # with its header


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The result of :func:`evaluate` or :func:`finetune`. Print it for a table of scores.

    Attributes
    ----------
    metrics : dict
        All scores, as :func:`finetune` writes them to ``metrics.json``. For example,
        ``metrics["windows"]["combined"]["auroc"]`` has a ``value`` and a 95 % ``interval``.
    model : Path | None
        After :func:`finetune`, the file of the fitted decoder, for :func:`read_estimator` and
        :func:`predict`.
    report : Path | None
        The HTML report, if one was written.
    fold : array, shape (n_windows,)
        The fold in which each trial or window was tested, counted from 1, or 0 if it was not
        tested.
    predicted : dict
        The held-out predictions of each method in the table: probabilities of shape (n_windows,
        n_classes), or values of shape (n_windows, 1).
    explanation : Explanation | None
        With ``explain=True``, the importance of channels, times and bands on the test windows.

    See Also
    --------
    mne_luna.evaluate
    mne_luna.finetune

    Examples
    --------
    >>> clf = mne_luna.LunaClassifier("mini", frozen=True)
    >>> result = mne_luna.evaluate(clf, epochs, y, groups=subjects, folds=2)
    >>> auroc = result.metrics["windows"]["combined"]["auroc"]["value"]
    >>> result.predicted["combined"].shape
    (60, 2)
    >>> fig = result.plot()
    """

    metrics: dict[str, Any]
    model: Path | None = None
    report: Path | None = None
    fold: np.ndarray | None = None
    predicted: dict[str, np.ndarray] | None = None
    explanation: Explanation | None = None

    def __repr__(self) -> str:
        tables = score_tables(self.metrics, narrow=True)
        texts = [f"{title}\n{as_text(rows)}" for title, rows in tables.items()]
        return "\n\n".join([*texts, *findings(self.metrics)])

    @fill_doc
    def plot(self, *, axes: "Axes | None" = None, show: bool = True) -> "Figure":
        """Plot each method's balanced accuracy or mean absolute error, with its 95 % interval.

        Returns
        -------
        fig : matplotlib.figure.Figure
            The figure.

        See Also
        --------
        mne_luna.viz.plot_confusion
        mne_luna.viz.plot_roc
        """
        from ...viz.scores import plot_methods  # Matplotlib is slow to import

        level = self.metrics.get("headline", "windows")
        main = "balanced_accuracy" if self.metrics["classes"] else "mae"
        scores = {method: found[main] for method, found in self.metrics[level].items()}
        label = f"{words(main)} of {self.metrics['n_test'][level]} test {level}"
        return plot_methods(scores, label, axes, show)


def explanation_of(explainer: Explainer | None, notes: list[str]) -> Explanation | None:
    """Return the explanation, or note why there is none: that must not cost the scores."""
    try:
        return explainer.result() if explainer else None
    except ValueError as error:
        notes.append(str(error))
        return None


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


def write_predictions(
    job: TrainingJob, validation: CrossValidation, labels: Labels, levels: dict[str, Level]
) -> None:
    """Write the combined predictions for the test windows, and their means at each other level."""
    windows, classes = validation.windows, labels.classes
    for name, level in levels.items():
        rows, scores, columns = level.rows, level.predicted[COMBINED], dict[str, Any]()
        if name == "windows":
            columns["onset"] = (windows.onset[rows] + (labels.tmin or 0)).round(6)
            columns["duration"] = np.full(len(rows), round(labels.window, 6))
        y = windows.label[rows]
        columns |= {"fold": validation.fold[rows], "true": y.ravel(), "predicted": scores[:, 0]}
        if classes:
            columns["true"], columns["predicted"] = np.take(classes, [y, scores.argmax(1)])
            columns |= {f"probability_{c}": p for c, p in zip(classes, scores.T, strict=True)}
        cells = zip(rows, *(column.tolist() for column in columns.values()), strict=True)
        whose = slice(name == "subjects", None)  # a subject is in no one recording
        table = ([*_whose(windows, job.recordings, i)[whose], *rest] for i, *rest in cells)
        write_table(job.path / PREDICTIONS[name], [*_WHOSE[whose], *columns], table)


def _whose(windows: WindowSet, recordings: Sequence[Recording], window: int) -> list[str]:
    recording = recordings[windows.recording[window]]
    subject = windows.subjects[windows.subject[window]]
    label = recording.entities.get("subject", subject).removeprefix("sub-")
    return [recording.name, f"sub-{label}", subject]
