"""A value for each channel, on a head."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from .channels import MAX_RADIUS, draw_sensors

if TYPE_CHECKING:
    from ..channels.table import Channels

MIN_FOR_SURFACE = 8  # between fewer channels, a surface would be made up


def draw_topomaps(
    panels: Sequence[Axes],
    channels: "Channels",
    values: np.ndarray,
    label: str,
    *,
    signed: bool = False,
) -> np.ndarray:
    """Draw each of (panels, channels) on one scale, and return where the channels are."""
    points = np.array(draw_sensors(Figure().subplots(), channels, np.array([])).get_offsets())
    on_scalp = np.linalg.norm(points, axis=1) < 0.99 * MAX_RADIUS
    on_scalp &= len(np.unique(points[on_scalp].round(3), axis=0)) >= MIN_FOR_SURFACE
    top = np.abs(values[:, on_scalp] if on_scalp.any() else values).max() or 1
    style: dict[str, Any] = {"cmap": "RdBu_r" if signed else "viridis"}
    style |= {"vmin": -top * signed, "vmax": top}
    if on_scalp.any():
        radius = max(1.0, 1.03 * np.linalg.norm(points[on_scalp], axis=1).max())
        side = np.linspace(-radius, radius, 300)
        grid = np.stack(np.meshgrid(side, side), -1).reshape(-1, 2)
        known = points[on_scalp], values.T[on_scalp]
        surfaces = RBFInterpolator(*known, kernel="linear", smoothing=1e-3)(grid)
        is_far = KDTree(known[0]).query(grid)[0] > 0.65  # from every channel
        surfaces[is_far | (np.linalg.norm(grid, axis=1) > radius)] = np.nan
    for index, panel in enumerate(panels):
        sensors = draw_sensors(panel, channels, ~on_scalp)
        sensors.set(color="0.4" if signed else "white", sizes=[250 / (40 + len(points))])
        if on_scalp.any():
            image, extent = surfaces[:, index].reshape(len(side), -1), (-radius, radius) * 2
            panel.imshow(image, origin="lower", extent=extent, **style)
        x, y = points[~on_scalp].T
        dots = panel.scatter(x, y, s=100, c=values[index, ~on_scalp], zorder=3, **style)
        dots.set_edgecolor("0.4" if signed else "face")
        reach = max(1.2, np.abs(points).max() + 0.2)
        panel.set(xlim=(-reach, reach), ylim=(-reach, reach))
    extend = "max" if values.max() > top else "neither"
    panels[0].figure.colorbar(dots, ax=list(panels), label=label, shrink=0.8, extend=extend)
    return points
