"""A head seen from above."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The template's centre in the head frame, and the angle from the vertex drawn as the outline.
HEAD_CENTRE = np.array([0.0, 0.015, 0.035])
OUTLINE_ANGLE = np.radians(100)
MAX_RADIUS = 1.4  # beyond lie only midpoints inside the head, like that of the ears


def flatten_head(positions: np.ndarray) -> np.ndarray:
    """Project (n, 3) positions to a view from above, with the head's outline at radius 1."""
    x, y, z = (positions - HEAD_CENTRE).T
    radius, azimuth = np.arctan2(np.hypot(x, y), z) / OUTLINE_ANGLE, np.arctan2(y, x)
    radius = radius.clip(max=MAX_RADIUS)
    return np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth)])


def draw_head(axes: "Axes", colour: str = "0.3") -> None:
    """Draw the outline, with nose and ears, in place of the axes' frame."""
    angles = np.linspace(0, 2 * np.pi, 120)
    x, y = np.cos(angles), np.sin(angles)
    nose = [-0.12, 0, 0.12], [0.993, 1.12, 0.993]
    ear = 0.99 + 0.08 * np.sin(angles / 2), 0.15 * np.cos(angles / 2)
    for outline in ((x, y), nose, ear, (-ear[0], ear[1])):
        axes.plot(*outline, color=colour, linewidth=1)
    axes.set_aspect("equal")
    axes.set_axis_off()


def label_points(axes: "Axes", names: list[str], points: np.ndarray, lift: float = 4) -> None:
    """Write a name above each point."""
    for name, point in zip(names, points, strict=True):
        offset = {"xytext": (0, lift), "textcoords": "offset points"}
        axes.annotate(name, point, ha="center", fontsize=7, parse_math=False, **offset)  # type: ignore[arg-type]
