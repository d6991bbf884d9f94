"""Channels on a head."""

from typing import TYPE_CHECKING

import numpy as np

from .canvas import finish, get_axes
from .head import draw_head, flatten_head, label_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ..channels.table import Channels


def plot_channels(
    channels: "Channels",
    *,
    show_names: bool | None = None,
    axes: "Axes | None" = None,
    show: bool = True,
) -> "Figure":
    """Draw channels on a head seen from above, coloured by where their positions came from.

    Parameters
    ----------
    channels : Channels
        From :func:`mne_luna.resolve_channels`, or ``emb.channels``.
    show_names : bool | None
        Whether to label the channels; by default, if there are at most 70.
    axes : Axes | None
        Where to draw; by default, in a new figure.
    show : bool
        Whether to show the figure.

    Returns
    -------
    fig : Figure
    """
    (axes,) = get_axes(axes, (6, 6))
    draw_head(axes)
    points = flatten_head(channels.positions)
    kinds = [source.partition(":")[0] for source in channels.sources]
    for kind in dict.fromkeys(kinds):
        x, y = points[np.array(kinds) == kind].T
        axes.scatter(x, y, s=22, label=f"from {kind}", zorder=3)
    if len(channels) <= 70 if show_names is None else show_names:
        label_points(axes, channels.ch_names, points)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)
    axes.set_title(channels.summary())
    return finish(axes, show)
