"""The course of a training run."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..utils.docs import fill_doc
from ..utils.files import PathLike
from .canvas import finish, get_axes

MAX_POINTS = 40  # steps are averaged in groups: single batches are noisy


@fill_doc
def plot_training(
    log: PathLike | np.ndarray, *, axes: Axes | Sequence[Axes] | None = None, show: bool = True
) -> Figure:
    """Plot the training and validation loss of pretraining or fine-tuning.

    For pretraining, a second panel shows the loss on hidden patches, and a third shows the score of
    the ``probe``, if there was one.

    Parameters
    ----------
    log : path-like | structured array
        A run's ``log.csv``, or an estimator's ``log_``.

    Returns
    -------
    fig : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    mne_luna.pretrain
    mne_luna.finetune
    mne_luna.LunaClassifier

    Examples
    --------
    >>> clf = mne_luna.LunaClassifier("mini", max_passes=1).fit(epochs, y)
    >>> fig = mne_luna.viz.plot_training(clf.log_)
    """
    if log is None:
        raise ValueError(
            "There is no log, because the network was frozen or fine-tuning was skipped. Fit "
            "with frozen=False and tune='all' to get one."
        )
    if not isinstance(log, np.ndarray):
        log = np.genfromtxt(log, delimiter=",", names=True, ndmin=1)
    if "validation_loss" not in (log.dtype.names or ()):
        raise ValueError("log must be the log.csv of a run, or an estimator's log_.")
    is_pretraining = "masked" in (log.dtype.names or ())
    n_panels = 1 + is_pretraining + ("probe" in (log.dtype.names or ()))
    panels = get_axes(axes, (1 + 4 * n_panels, 3.6), (1, n_panels))
    for prefix, label, style in (("", "training", "-"), ("validation_", "validation", ".-")):
        rows = log[np.isfinite(log[f"{prefix}loss"])]
        if not len(rows):
            continue
        groups = np.array_split(rows, min(len(rows), MAX_POINTS))
        means = {n: np.array([group[n].mean() for group in groups]) for n in log.dtype.names or ()}
        panels[0].plot(means["step"], means[f"{prefix}loss"], style, label=label)
        if is_pretraining:
            zero = means[f"{prefix}masked_zero"]
            ratio = means[f"{prefix}masked"] / np.where(zero > 0, zero, np.nan)
            panels[1].plot(means["step"], ratio, style, label=label)
    panels[0].set(ylabel="loss", title="Pretraining" if is_pretraining else "Fine-tuning")
    if is_pretraining:
        panels[1].axhline(1, color="0.5", linestyle=":", label="predicting zero")
        panels[1].set(ylabel="ratio", title="Masked loss over that of predicting zero")
    if n_panels > 2:
        rows = log[np.isfinite(log["probe"])]
        panels[2].plot(rows["step"], rows["probe"], ".-", color="C2")
        panels[2].set(xlabel="step", ylabel="balanced accuracy, or R²", title="Probe")
    for panel in panels[:2]:
        panel.set(xlabel="step", ylim=(0, 1.05 * panel.get_ylim()[1]))
        panel.legend(frameon=False)
    return finish(panels[0], show)
