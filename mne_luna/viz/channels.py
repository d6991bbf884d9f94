"""Channels on a head."""

from typing import TYPE_CHECKING, Any

import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..utils.docs import fill_doc
from .canvas import add_legend, finish, get_axes, palette

if TYPE_CHECKING:
    from ..channels.table import Channels


# The template's centre in the head frame. The outline is drawn at its height.
HEAD_CENTRE = np.array([0.0, 0.015, 0.03])
MAX_RADIUS = 1.4  # of the outline's; beyond lie only midpoints inside the head, like the ears'


@fill_doc
def plot_channels(
    channels: "Channels",
    *,
    show_names: bool | None = None,
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Plot channels on a head seen from above, coloured by the source of their positions.

    Parameters
    ----------
    channels : Channels
        The result of :func:`mne_luna.resolve_channels`, or the ``channels`` of some embeddings.

    Returns
    -------
    fig : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    mne_luna.resolve_channels

    Examples
    --------
    >>> fig = mne_luna.viz.plot_channels(mne_luna.resolve_channels(raw.info))
    """
    (axes,) = get_axes(axes, (7, 6))
    kinds, which = np.unique([source.partition(":")[0] for source in channels.sources], False, True)
    colours, is_few = palette(len(kinds)), len(channels) <= 70
    named = np.full(len(channels), is_few if show_names is None else show_names)
    draw_sensors(axes, channels, named).set(color=[colours[i] for i in which])
    handles = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
    add_legend(axes, handles, kinds.tolist(), "from")
    axes.set_title(channels.summary())
    return finish(axes, show)


def draw_sensors(axes: Axes, channels: "Channels", named: np.ndarray) -> Any:
    """Draw MNE's head, of radius 1, with the names of some channels; return the dots."""
    info = mne.create_info(channels.ch_names, 1.0, "eeg")
    for ch, (x, y, z) in zip(info["chs"], channels.positions - HEAD_CENTRE, strict=True):
        tilt, turn = min(np.arctan2(np.hypot(x, y), z), MAX_RADIUS * np.pi / 2), np.arctan2(y, x)
        ch["loc"][:3] = np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), np.cos(tilt)
    mne.viz.plot_sensors(info, axes=axes, sphere=1.0, linewidth=0, show=False, verbose="error")
    dots: Any = axes.collections[-1]
    style: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "parse_math": False}
    for i in np.flatnonzero(named):
        axes.annotate(channels.ch_names[i], dots.get_offsets()[i], (0, 6), size=7, **style)
    return dots
