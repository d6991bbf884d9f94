"""The HTML reports of decoding and of embedding."""

import html
from collections.abc import Mapping, Sequence
from io import StringIO
from pathlib import Path

import mne
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ...decoding.combination import COMBINED
from ...decoding.validation import CrossValidation
from ...inference.embeddings import Embeddings
from ...inference.outliers import LEAST
from ...inference.queries import QueryMaps
from ...utils.files import atomic_write
from ...utils.logs import as_html
from ...viz.canvas import off_screen
from ...viz.embeddings import colourings, varying
from ...viz.hypnogram import plot_hypnogram
from ...viz.scores import plot_confusion, plot_permutations, plot_regression, plot_roc
from ...viz.training import plot_training
from .evaluation import Evaluation, count_table
from .scores import Level, findings, score_tables, words

MAX_ROWS, N_OUTLIERS = 200, 10
OUTLIERS = (
    "The score is the distance from the others, in standard deviations. Even clean data have a "
    "highest score; inspect the signals of those above about 5."
)

Cells = Sequence[Sequence[object]]
ROWS = (
    "The row 'combined' is the decoder, and the score to report. 'standard' is the spectrum, "
    "covariance and waveform together, without LUNA. 'set-up' guesses from the sampling rate, "
    "filters and channels of each recording, without its signals, and should be near chance."
)


class _Page(mne.Report):
    """A report's titles are not escaped, so users' text goes only into tables."""

    def add_text(self, title: str, lines: Sequence[str], tables: Mapping[str, Cells]) -> None:
        parts = [f"<p>{html.escape(line)}</p>" for line in lines]
        for caption, rows in tables.items():
            more = [[f"and {len(rows) - MAX_ROWS} more"]] * (len(rows) > MAX_ROWS)
            parts += [f"<p>{html.escape(caption)}</p>", as_html([*rows[:MAX_ROWS], *more])]
        self.add_html("".join(parts), title, tags=("summary",))

    def add_drawing(self, figure: Figure, title: str, caption: str) -> str:
        """Add a figure as SVG, and return that, so that its own file needs no second drawing."""
        figure.savefig(text := StringIO(), format="svg")
        svg = text.getvalue()
        below = f'<figcaption class="figure-caption">{html.escape(caption)}</figcaption>'
        content = f'<figure class="text-center">{svg[svg.index("<svg") :]}{below}</figure>'
        self.add_html(content, title, tags=("custom-figure",))
        return svg

    def write(self, path: Path) -> None:
        with atomic_write(path, overwrite=True) as scratch:
            self.save(scratch, open_browser=False, overwrite=True, verbose="error")


def write_evaluation_report(
    path: Path,
    found: Evaluation,
    validation: CrossValidation,
    headline: Level,
    logs: Mapping[str, Path | np.ndarray],
    figures: Path | None = None,
) -> None:
    """Write the scores, their figures and the training curves; the figures also into a folder."""
    page, metrics = (
        _Page(title="Decoding with LUNA", image_format="svg", verbose="error"),
        found.metrics,
    )
    classes, level = metrics["classes"], metrics["headline"]
    y, predicted = validation.windows.label[headline.rows], headline.predicted[COMBINED]
    lines = [f"The target is {metrics['target']!r}.", *findings(metrics), ROWS]
    page.add_text("Scores", lines, score_tables(metrics))
    with off_screen(), rc_context({"svg.fonttype": "none"}):  # text that can be edited
        drawn = {"Scores": found.plot(show=False)}
        if classes:
            truth, guess = np.take(classes, y), np.take(classes, predicted.argmax(1))
            drawn["Confusion"] = plot_confusion(truth, guess, classes=classes, show=False)
            drawn["ROC"] = plot_roc(truth, predicted, classes=classes, show=False)
        else:
            drawn["Values"] = plot_regression(y[:, 0], predicted[:, 0], metrics["target"])
        if test := metrics["permutations"]:
            label = words(metrics["luna_added"]["metric"])
            drawn["Permutations"] = plot_permutations(test["scores"], test["score"], label)
        texts = {k: (f"{k} by {level[:-1]}", f"From {len(y)} test {level}.") for k in drawn}
        if classes and level == "windows" and (figure := _hypnogram(found, validation)):
            drawn["Hypnogram"] = figure
            texts["Hypnogram"] = "Along time", "The recording with the most test windows."
        if found.explanation:
            drawn["Explanation"] = found.explanation.plot(show=False)
            texts["Explanation"] = "What the decoder relies on", found.explanation.basis
        for title, figure in drawn.items():
            svg = page.add_drawing(figure, *texts[title])
            if figures:
                with atomic_write(figures / f"{title.lower()}.svg", overwrite=True) as scratch:
                    scratch.write_text(svg, encoding="utf-8")
        caption = (
            "The step with the lowest validation loss is kept, if it beats the frozen network."
        )
        for name, log in logs.items():
            page.add_figure(plot_training(log, show=False), f"Training: {name}", caption=caption)
    folds = [
        [n, f["tuned"], *(f"{x:.2f}" for x in f["weights"].values())]
        for n, f in enumerate(metrics["fits"], 1)
    ]
    tables: dict[str, Cells] = {
        "Settings:": [("option", "value"), *metrics["settings"].items()],
        "The weight of each set of features:": [
            ["fold", "fine-tuned", *metrics["fits"][0]["weights"]],
            *folds,
        ],
        "Windows in each set:": count_table(validation.windows, validation.splits),
    }
    page.add_text("Model and settings", [], tables)
    page.write(path)


def _hypnogram(found: Evaluation, validation: CrossValidation) -> Figure | None:
    """Draw one recording's test windows, if they follow each other and their class changes."""
    windows, is_tested = validation.windows, validation.fold > 0
    key = np.unique([windows.subject, validation.recording], axis=1, return_inverse=True)[1].ravel()
    rows = np.flatnonzero(is_tested & (key == np.bincount(key[is_tested]).argmax()))
    when, classes = windows.timeline[rows], found.metrics["classes"]
    is_of_events = windows.conditions.around_events and not validation.options.context
    changes = len(np.unique(windows.label[rows])) > 1
    if is_of_events or not (changes and when.has_neighbours) or found.predicted is None:
        return None
    truth, guess = np.take(
        classes, [windows.label[rows], found.predicted[COMBINED][rows].argmax(1)]
    )
    return plot_hypnogram(truth, guess, onsets=when.onset, duration=when.duration, show=False)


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
    if len(emb) >= LEAST:
        page.add_text("Outliers", [OUTLIERS], _outliers(emb))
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


def _outliers(emb: Embeddings) -> dict[str, Cells]:
    windows = emb.outliers(by="window")
    if len(emb.sources) < LEAST:
        return {"The oddest windows:": windows.cells(slice(N_OUTLIERS))}
    firsts = np.sort(np.unique(windows["file"], return_index=True)[1])
    return {
        "The oddest recordings:": emb.outliers().cells(slice(N_OUTLIERS)),
        "The oddest windows, at most one of each recording:": windows.cells(firsts[:N_OUTLIERS]),
    }
