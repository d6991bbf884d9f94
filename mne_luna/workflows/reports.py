"""The HTML reports of fine-tuning and of embedding."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mne
import numpy as np

from .. import viz
from ..inference.embeddings import Embeddings
from ..inference.queries import QueryMaps
from ..utils.files import atomic_write
from ..viz.canvas import off_screen
from ..viz.embeddings import colourings, varying
from ..viz.scores import plot_methods, plot_regression

MAX_ROWS = 200

Cells = Sequence[Sequence[object]]


class _Page:
    """An ``mne.Report``. Its titles are not escaped, so users' text goes only into tables."""

    def __init__(self, title: str) -> None:
        self._report = mne.Report(title=title, image_format="png", verbose="error")

    def add_text(self, title: str, lines: Sequence[str], tables: Mapping[str, Cells]) -> None:
        parts = [f"<p>{html.escape(line)}</p>" for line in lines]
        for caption, (header, *rows) in tables.items():
            more = [[f"and {len(rows) - MAX_ROWS} more"]] * (len(rows) > MAX_ROWS)
            body = "".join(_row("td", cells) for cells in [*rows[:MAX_ROWS], *more])
            parts.append(
                f"<p>{html.escape(caption)}</p><table class='table table-sm'><thead>"
                f"{_row('th', header)}</thead><tbody>{body}</tbody></table>"
            )
        self._report.add_html("".join(parts), title, tags=("summary",))

    def add_figure(self, title: str, figure: Any, caption: str | None = None) -> None:
        self._report.add_figure(figure, title, caption=caption, tags=("figure",))

    def save(self, path: Path) -> None:
        with atomic_write(path, overwrite=True) as scratch:
            self._report.save(scratch, open_browser=False, overwrite=True, verbose="error")


def _row(tag: str, cells: Sequence[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(str(cell))}</{tag}>' for cell in cells)}</tr>"


def write_finetuning_report(
    path: Path,
    metrics: dict[str, Any],
    tables: Mapping[str, Cells],
    y: np.ndarray,
    predicted: np.ndarray,
    logs: Sequence[Path],
) -> None:
    """Write the scores, their figures and the training curves."""
    page, classes = _Page("Fine-tuning LUNA"), metrics["classes"]
    page.add_text("Scores", [f"The target is {metrics['target']!r}.", *metrics["notes"]], tables)
    main = "balanced_accuracy" if classes else "mae"
    with off_screen():
        scores = {method: found[main] for method, found in metrics["windows"].items()}
        page.add_figure("Beside the baselines", plot_methods(scores, main.replace("_", " ")))
        if classes:
            truth, guess = np.take(classes, y), np.take(classes, predicted.argmax(1))
            page.add_figure(
                "Confusion", viz.plot_confusion(truth, guess, classes=classes, show=False)
            )
            page.add_figure("ROC", viz.plot_roc(truth, predicted, classes=classes, show=False))
        else:
            page.add_figure(
                "Predictions", plot_regression(y[:, 0], predicted[:, 0], metrics["target"])
            )
        for log in logs:
            caption = (
                "Step 0 is the linear probe. The weights with the lowest validation loss are kept."
            )
            page.add_figure(
                f"Training: {log.parent.name}", viz.plot_training(log, show=False), caption
            )
    page.save(path)


def write_embedding_report(
    path: Path, emb: Embeddings, layouts: Mapping[str, QueryMaps], skipped: Mapping[str, str]
) -> None:
    """Write the map of all rows, and the channels and queries of a recording of each layout."""
    page = _Page("LUNA embeddings")
    n_recordings = len(set(emb.entities["file"]))
    settings = [(k, v) for k, v in emb.provenance.items() if not isinstance(v, dict | list)]
    tables: dict[str, Cells] = {"Settings:": [("option", "value"), *settings]}
    if skipped:
        tables["Skipped:"] = [("recording", "reason"), *skipped.items()]
    page.add_text("Summary", [f"{len(emb)} rows from {n_recordings} recordings."], tables)
    with off_screen():
        for color in (varying(colourings(emb)) or ["time"]) if len(emb) >= 3 else []:
            page.add_figure(f"Map by {color}", emb.plot(color=color, show=False))
        if n_recordings == 1 and len(emb) >= 3:
            page.add_figure("Along time", emb.plot_over_time(show=False))
        for number, (name, maps) in enumerate(layouts.items(), start=1):
            left_out = [("channel", "reason"), *maps.channels.left_out.items()]
            lines = [f"{name}: {maps.channels.summary()}.", *maps.channels.notes]
            page.add_text(
                f"Layout {number}", lines, {"Left out:": left_out} if left_out[1:] else {}
            )
            page.add_figure(f"Layout {number}: channels", maps.channels.plot(show=False))
            page.add_figure(f"Layout {number}: queries", maps.plot(show=False))
    page.save(path)
