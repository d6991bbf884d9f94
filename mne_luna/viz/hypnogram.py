"""True and predicted classes along a recording."""

import re
from collections.abc import Sequence
from typing import Any

import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..utils.checks import check_positive, listing
from ..utils.docs import fill_doc
from .canvas import add_legend, finish, get_axes, literal

# How the name of each stage of sleep ends, from the top of a hypnogram down
STAGES = "w|wake|awake", "r|rem", "[ns]?1", "[ns]?2", "[ns]?3", "[ns]?4"
NO_CLASS = re.compile("unscored$|(bad|edge)[ _]", re.IGNORECASE)

Spans = tuple[np.ndarray, np.ndarray, np.ndarray]  # starts, ends and classes


@fill_doc
def plot_hypnogram(
    y_true: ArrayLike | mne.Annotations | None,
    y_pred: ArrayLike | mne.Annotations,
    *,
    onsets: ArrayLike | None = None,
    duration: float = 30.0,
    classes: Sequence[Any] | None = None,
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Plot the predicted and the true classes of one recording over time.

    Parameters
    ----------
    y_true, y_pred : array-like, shape (n_windows,) | mne.Annotations
        The true and the predicted class of each window, or annotations of a Raw. ``y_true`` may be
        None. Set the result of ``annotate`` on the Raw first and pass ``raw.annotations``, so that
        both have the same time origin.
    onsets : array-like, shape (n_windows,) | None
        For arrays, the start of each window in seconds. By default, the windows are consecutive and
        start at 0.
    duration : float
        For arrays, the length of a window in seconds.
    classes : list | None
        The classes to plot, from top to bottom. By default, all are plotted, with sleep stages in
        their usual order.

    Returns
    -------
    fig : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    mne_luna.LunaClassifier.annotate
    mne_luna.viz.plot_confusion

    Examples
    --------
    >>> fig = mne_luna.viz.plot_hypnogram(["W", "N1", "N2", "R"], ["W", "N2", "N2", "R"])
    """
    check_positive("duration", duration, what="number of seconds")
    given = {"true": y_true, "predicted": y_pred}
    each = {name: _spans(y, onsets, duration) for name, y in given.items() if y is not None}
    found = np.unique(np.concatenate([labels for *_, labels in each.values()])).tolist()
    usual = sorted((name for name in found if not NO_CLASS.match(name)), key=_depth)
    names = usual if classes is None else [str(name) for name in classes]
    if not set(names) & set(found):
        raise ValueError(
            f"There is no class to draw: the labels are {listing(found)}. Name some of those in "
            "classes=."
        )
    sets = [set(labels.tolist()) for *_, labels in each.values()]
    if len(sets) == 2 and min(map(len, sets)) > 1 and not sets[0] & sets[1]:
        raise ValueError(
            f"y_true has {listing(sorted(sets[0]))}, but y_pred has {listing(sorted(sets[1]))}. "
            "Give the classes the same names in both."
        )
    length = np.ptp(np.concatenate([part for spans in each.values() for part in spans[:2]]))
    unit, seconds = ("h", 3600) if length > 7200 else ("min", 60) if length > 300 else ("s", 1)
    (axes,) = get_axes(axes, (9, min(10, 1.25 + 0.3 * len(names))))
    styles: dict[str, Any] = {"true": {"color": "0.78", "lw": 5}, "predicted": {"color": "C0"}}
    for name, spans in each.items():
        times, rows = _steps(spans, names)
        axes.plot(times / seconds, rows, label=name, solid_capstyle="butt", **styles[name])
    axes.set_yticks(range(len(names)), list(map(literal, names)))
    axes.set(xlabel=f"time ({unit})", ylim=(len(names) - 0.5, -0.5), xmargin=0.005)
    axes.spines[["top", "right"]].set_visible(False)
    add_legend(axes, *axes.get_legend_handles_labels())
    return finish(axes, show)


def _spans(y: Any, onsets: ArrayLike | None, duration: float) -> Spans:
    if isinstance(y, mne.Annotations):
        return y.onset, y.onset + y.duration, np.array(y.description.tolist(), str)
    labels = np.asarray(y).astype(str)
    starts = duration * np.arange(len(labels)) if onsets is None else np.asarray(onsets, float)
    if labels.shape != starts.shape:
        raise ValueError(
            f"There are {len(starts)} onsets, but the classes have shape {labels.shape}. Give one "
            "class for each onset."
        )
    return starts, starts + duration, labels


def _depth(name: str) -> int:
    fits = (re.search(rf"(^|[\W_])({stage})$", name, re.IGNORECASE) for stage in STAGES)
    return next((depth for depth, found in enumerate(fits) if found), len(STAGES))


def _steps(spans: Spans, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners of a line that breaks off where there is no class."""
    order = np.argsort(spans[0], kind="stable")
    starts, ends, labels = (x[order[np.isin(spans[2][order], names)]] for x in spans)
    rows, following = np.array([*map(names.index, labels)], float), np.r_[starts[1:], np.inf]
    ends = np.minimum(ends, following[: len(ends)])
    onwards = np.where(following[: len(ends)] - ends < 0.05, rows, np.nan)
    return np.c_[starts, ends, ends].ravel(), np.c_[rows, rows, onwards].ravel()
