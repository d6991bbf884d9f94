"""The course of a training run."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_pretraining(log: np.ndarray) -> "Figure":
    """Draw the losses in a pretraining log, off screen."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    for prefix, label, style in (
        ("", "training", "-"),
        ("validation_", "validation", ".-"),
    ):
        rows = log[np.isfinite(log[f"{prefix}loss"])]
        # Training steps are averaged in at most 200 groups: single batches are noisy.
        groups = np.array_split(rows, max(1, min(len(rows), 200)))
        means = {
            name: np.array([group[name].mean() for group in groups if len(group)])
            for name in ("step", f"{prefix}loss", f"{prefix}masked", f"{prefix}masked_zero")
        }
        steps, loss, masked, zero = means.values()
        left.plot(steps, loss, style, label=label)
        right.plot(steps, masked / np.where(zero > 0, zero, np.nan), style, label=label)
    right.axhline(1, color="0.5", linestyle=":", label="predicting zero")
    left.set(xlabel="step", ylabel="loss", title="Pretraining loss")
    right.set(xlabel="step", ylabel="ratio", title="Masked loss over that of predicting zero")
    for axes in (left, right):
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False)
    return figure
