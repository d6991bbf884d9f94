"""The HTML reports of fine-tuning and of embedding."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ..inference.embeddings import Embeddings
from ..inference.queries import QueryMaps
from ..utils.files import atomic_write
from ..utils.logs import as_html
from ..viz.canvas import off_screen
from ..viz.embeddings import colourings, varying
from ..viz.scores import plot_confusion, plot_methods, plot_regression, plot_roc
from ..viz.training import plot_training

MAX_ROWS = 200

Cells = Sequence[Sequence[object]]


class _Page(mne.Report):
    """A report's titles are not escaped, so users' text goes only into tables."""

    def add_text(self, title: str, lines: Sequence[str], tables: Mapping[str, Cells]) -> None:
        parts = [f"<p>{html.escape(line)}</p>" for line in lines]
        for caption, rows in tables.items():
            more = [[f"and {len(rows) - MAX_ROWS} more"]] * (len(rows) > MAX_ROWS)
            parts += [f"<p>{html.escape(caption)}</p>", as_html([*rows[:MAX_ROWS], *more])]
        self.add_html("".join(parts), title, tags=("summary",))

    def write(self, path: Path) -> None:
        with atomic_write(path, overwrite=True) as scratch:
            self.save(scratch, open_browser=False, overwrite=True, verbose="error")


def write_finetuning_report(
    path: Path,
    metrics: dict[str, Any],
    tables: Mapping[str, Cells],
    y: np.ndarray,
    predicted: np.ndarray,
    logs: Sequence[Path],
) -> None:
    """Write the scores, their figures and the training curves."""
    page = _Page(title="Fine-tuning LUNA", image_format="png", verbose="error")
    classes = metrics["classes"]
    page.add_text("Scores", [f"The target is {metrics['target']!r}.", *metrics["notes"]], tables)
    main = "balanced_accuracy" if classes else "mae"
    scores = {method: found[main] for method, found in metrics["windows"].items()}
    with off_screen():
        page.add_figure(plot_methods(scores, main.replace("_", " ")), "Beside the baselines")
        if classes:
            truth, guess = np.take(classes, y), np.take(classes, predicted.argmax(1))
            page.add_figure(plot_confusion(truth, guess, classes=classes, show=False), "Confusion")
            page.add_figure(plot_roc(truth, predicted, classes=classes, show=False), "ROC")
        else:
            page.add_figure(plot_regression(y[:, 0], predicted[:, 0], metrics["target"]), "Values")
        caption = "Step 0 is the linear probe. The step with the lowest validation loss is kept."
        for log in logs:
            figure = plot_training(log, show=False)
            page.add_figure(figure, f"Training: {log.parent.name}", caption=caption)
    page.write(path)


def write_embedding_report(
    path: Path, emb: Embeddings, layouts: Mapping[str, QueryMaps], skipped: Mapping[str, str]
) -> None:
    """Write the map of all rows, and the channels and queries of a recording of each layout."""
    page = _Page(title="LUNA embeddings", image_format="png", verbose="error")
    n_recordings = len(set(emb.entities["file"]))
    settings = [(k, v) for k, v in emb.provenance.items() if not isinstance(v, dict | list)]
    tables: dict[str, Cells] = {"Settings:": [("option", "value"), *settings]}
    if skipped:
        tables["Skipped:"] = [("recording", "reason"), *skipped.items()]
    page.add_text("Summary", [f"{len(emb)} rows from {n_recordings} recordings."], tables)
    with off_screen():
        for color in (varying(colourings(emb)) or ["time"]) if len(emb) >= 3 else []:
            page.add_figure(emb.plot(color=color, show=False), f"Map by {color}")
        if n_recordings == 1 and len(emb) >= 3:
            page.add_figure(emb.plot_over_time(show=False), "Along time")
        for number, (name, maps) in enumerate(layouts.items(), start=1):
            left_out = [("channel", "reason"), *maps.channels.left_out.items()]
            lines = [f"{name}: {maps.channels.summary()}.", *maps.channels.notes]
            tables = {"Left out:": left_out} if left_out[1:] else {}
            page.add_text(f"Layout {number}", lines, tables)
            page.add_figure(maps.channels.plot(show=False), f"Layout {number}: channels")
            page.add_figure(maps.plot(show=False), f"Layout {number}: queries")
    page.write(path)
