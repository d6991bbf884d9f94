"""Channels on a head."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The template's centre in the head frame, and the angle from the vertex drawn as the outline.
HEAD_CENTRE = np.array([0.0, 0.015, 0.035])
OUTLINE_ANGLE = np.radians(100)


def flatten_head(positions: np.ndarray) -> np.ndarray:
    """Project (n, 3) positions to a view from above, with the head's outline at radius 1."""
    x, y, z = (positions - HEAD_CENTRE).T
    radius, azimuth = np.arctan2(np.hypot(x, y), z) / OUTLINE_ANGLE, np.arctan2(y, x)
    return np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth)])


def plot_channels(
    positions: np.ndarray,
    *,
    names: Sequence[str],
    kinds: Sequence[str],
    title: str,
    axes: "Axes | None",
    show: bool,
) -> "Figure":
    """Draw channels as dots, coloured by kind."""
    import matplotlib.pyplot as plt

    if axes is None:
        axes = plt.subplots(figsize=(6, 6), layout="constrained")[1]
    _draw_head(axes)
    points = flatten_head(positions)
    for kind in dict.fromkeys(kinds):
        x, y = points[np.array(kinds) == kind].T
        axes.scatter(x, y, s=22, label=f"from {kind}", zorder=3)
    for name, point in zip(names, points, strict=False):
        axes.annotate(
            name,
            point,
            xytext=(0, 4),
            textcoords="offset points",
            ha="center",
            fontsize=7,
            parse_math=False,
        )
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    axes.set(title=title, aspect="equal")
    axes.set_axis_off()
    if show and plt.get_backend().lower() != "agg":
        plt.show()
    figure = axes.get_figure(root=True)
    assert figure is not None
    return figure


def _draw_head(axes: "Axes") -> None:
    angles = np.linspace(0, 2 * np.pi, 120)
    x, y = np.cos(angles), np.sin(angles)
    nose = [-0.12, 0, 0.12], [0.993, 1.12, 0.993]
    ear = 0.99 + 0.08 * np.sin(angles / 2), 0.15 * np.cos(angles / 2)
    for outline in ((x, y), nose, ear, (-ear[0], ear[1])):
        axes.plot(*outline, color="0.65", linewidth=1)
