"""How well predictions agree with the truth."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from sklearn.metrics import ConfusionMatrixDisplay, RocCurveDisplay, confusion_matrix

from ..utils.checks import listing
from ..utils.docs import fill_doc
from .canvas import add_legend, finish, get_axes, literal, palette


@fill_doc
def plot_confusion(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    classes: Sequence[Any] | None = None,
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Plot a confusion matrix of counts, shaded by their share of the true class.

    Parameters
    ----------
    y_true, y_pred : array-like, shape (n_trials,)
        The true and the predicted classes.
    classes : list | None
        The order of the classes. By default, they are sorted.

    Returns
    -------
    fig : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    mne_luna.viz.plot_roc
    mne_luna.evaluate

    Examples
    --------
    >>> fig = mne_luna.viz.plot_confusion(["rest", "rest", "task"], ["rest", "task", "task"])
    """
    names = _class_names(np.union1d(y_true, y_pred), classes)
    counts = confusion_matrix(y_true, y_pred, labels=names)
    shares = counts / np.maximum(1, counts.sum(1, keepdims=True))
    side = min(10, 3.2 + 0.25 * len(names))
    (axes,) = get_axes(axes, (side + 1, side))
    labels = list(map(literal, names))
    shown = ConfusionMatrixDisplay(shares, display_labels=labels).plot(
        ax=axes,
        cmap="Blues",
        include_values=len(names) <= 20,
        xticks_rotation=90 * (sum(map(len, labels)) > 25),
        im_kw={"vmin": 0, "vmax": 1},
    )
    for cell, text in np.ndenumerate(shown.text_) if len(names) <= 20 else ():
        text.set(text=str(counts[cell]), color="white" if shares[cell] > 0.55 else "black")
    shown.im_.colorbar.set_label("share of the true class")
    return finish(axes, show)


@fill_doc
def plot_roc(
    y_true: ArrayLike,
    probabilities: ArrayLike,
    *,
    classes: Sequence[Any] | None = None,
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Plot ROC curves: one for two classes, or else one for each class against the rest.

    Parameters
    ----------
    y_true : array-like, shape (n_trials,)
        The true classes.
    probabilities : array-like, shape (n_trials, n_classes)
        The predicted probabilities, as from ``predict_proba``.
    classes : list | None
        The class of each column, as in ``classes_``; by default, the sorted true classes.

    Returns
    -------
    fig : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    mne_luna.viz.plot_confusion
    mne_luna.LunaClassifier.predict_proba

    Examples
    --------
    >>> probabilities = [[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]]
    >>> fig = mne_luna.viz.plot_roc(["rest", "rest", "task"], probabilities)
    """
    truth, scores = np.asarray(y_true), np.asarray(probabilities)
    names = _class_names(np.unique(truth), classes)
    if scores.shape != (len(truth), len(names)):
        raise ValueError(
            f"probabilities must have shape {(len(truth), len(names))}, a column for each of "
            f"classes=, got {scores.shape}."
        )
    (axes,) = get_axes(axes, (6, 4))
    axes.set_prop_cycle(color=palette(len(names)))
    lines, labels = axes.plot([0, 1], [0, 1], ":", color="0.5"), ["chance (0.50)"]
    for name, own in [*zip(names, scores.T, strict=True)][len(names) == 2 :]:
        if 0 < np.mean(truth == name) < 1:
            shown = RocCurveDisplay.from_predictions(truth == name, own, ax=axes)
            lines.append(shown.line_)
            labels.append(f"{str(name)[:30]} ({shown.roc_auc:.2f})")
    axes.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
    add_legend(axes, lines, labels, "class (area)")
    return finish(axes, show)


def _class_names(found: np.ndarray, classes: Sequence[Any] | None) -> np.ndarray:
    names = found if classes is None else np.asarray(classes)
    if strays := [label for label in found.tolist() if label not in names.tolist()]:
        raise ValueError(
            f"classes= lacks {listing(strays)}. List every label, as the data have it."
        )
    return names


def plot_methods(
    scores: Mapping[str, Mapping[str, Any]], label: str, axes: Axes | None, show: bool
) -> Figure:
    """Draw one metric of each method with its interval, and that of chance as a line."""
    methods = {name: score for name, score in scores.items() if name != "chance"}
    (axes,) = get_axes(axes, (5.5, 1 + 0.25 * len(methods)))
    if scores["chance"]["value"] is not None:
        line = axes.axvline(scores["chance"]["value"], color="0.5", linestyle=":")
        axes.annotate("chance", (0.5, 1.01), xycoords=line, ha="center", va="bottom", color="0.4")
    for row, score in enumerate(methods.values()):
        if score["value"] is not None:
            colour, interval = "0.3" if row else "C0", score["interval"] or []
            axes.plot(interval, [row] * len(interval), color=colour)
            axes.plot(score["value"], row, "o", color=colour)
    axes.set_yticks(range(len(methods)), list(methods))
    axes.set(xlabel=f"{label}, with 95 % intervals", ylim=(len(methods) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    return finish(axes, show)


def plot_permutations(scores: Sequence[float], observed: float, label: str) -> Figure:
    """Draw the scores under permuted labels beside that of the true ones, for a report."""
    (axes,) = get_axes(None, (5.5, 2.75))
    axes.hist(scores, "auto", color="0.7", label="permuted labels")
    axes.axvline(observed, label="true labels")
    axes.set(xlabel=label, ylabel="permutations")
    add_legend(axes, *axes.get_legend_handles_labels())
    axes.spines[["top", "right"]].set_visible(False)
    return finish(axes, show=False)


def plot_regression(y_true: np.ndarray, y_pred: np.ndarray, name: str) -> Figure:
    """Draw predicted against true values, for a report."""
    (axes,) = get_axes(None, (4.4, 4))
    axes.scatter(y_true, y_pred, s=12, alpha=0.6, linewidths=0)
    axes.axline((y_true[0], y_true[0]), slope=1, color="0.5", linestyle=":")
    axes.set(xlabel=f"true {literal(name)}", ylabel=f"predicted {literal(name)}")
    return finish(axes, show=False)
