"""Which channels each learned query attends to."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..utils.checks import check_count
from ..utils.docs import fill_doc
from .canvas import finish, get_axes, literal
from .topomaps import draw_topomaps

if TYPE_CHECKING:
    from ..inference.queries import QueryMaps

SCALE = "attention (1 = even)"


@fill_doc
def plot_queries(
    maps: "QueryMaps", *, axes: Sequence[Axes] | None = None, show: bool = True
) -> Figure:
    """Plot the mean attention of each query as a topomap, or as dots for fewer than 8 channels.

    Parameters
    ----------
    maps : QueryMaps
        The result of :func:`mne_luna.query_maps`.

    Returns
    -------
    fig : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    mne_luna.query_maps
    mne_luna.viz.plot_queries_over_time

    Examples
    --------
    >>> fig = mne_luna.viz.plot_queries(mne_luna.query_maps(epochs[:5], "mini"))
    """
    means = maps.average() * len(maps.channels)
    n_rows = math.ceil(len(means) / 4) if len(means) % 2 == 0 and len(means) <= 8 else 1
    shape = n_rows, len(means) // n_rows
    panels = get_axes(axes, (2.3 * shape[1] + 1, 2.5 * shape[0]), shape)
    draw_topomaps(panels, maps.channels, means, SCALE)
    for number, panel in enumerate(panels, start=1):
        panel.set_title(f"query {number}")
    return finish(panels[0], show)


@fill_doc
def plot_queries_over_time(
    maps: "QueryMaps",
    *,
    index: int | None = None,
    axes: Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Plot the attention of each query by channel and time, with channels from front to back.

    Parameters
    ----------
    maps : QueryMaps
        The result of :func:`mne_luna.query_maps`.

    Returns
    -------
    fig : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    mne_luna.query_maps
    mne_luna.viz.plot_queries

    Examples
    --------
    >>> fig = mne_luna.viz.plot_queries_over_time(mne_luna.query_maps(epochs[:5], "mini"))
    """
    values, edges = _course(maps, index)
    n_queries, n_channels = values.shape[1:]
    order = np.argsort(-maps.channels.positions[:, 1], kind="stable")
    ticks = np.arange(0, n_channels, 1 if n_channels <= 24 else math.ceil(n_channels / 16))
    height = n_queries * max(1.2, 0.11 * len(ticks)) + 0.5
    panels = get_axes(axes, (8, height), (n_queries, 1), sharex=True)
    top = np.nanpercentile(values, 99.5) * n_channels
    for query, panel in enumerate(panels):
        image = values[:, query, order].T * n_channels
        rows = np.arange(n_channels + 1) - 0.5
        mesh = panel.pcolormesh(edges, rows, image, vmin=0, vmax=top, rasterized=True)
        panel.set_yticks(ticks, [literal(maps.channels.ch_names[i]) for i in order[ticks]], size=7)
        panel.set(ylabel=f"query {query + 1}", ylim=(rows[-1], rows[0]))
    panels[-1].set_xlabel("time (s)")
    panels[0].figure.colorbar(mesh, ax=panels, label=SCALE, shrink=0.6, extend="max")
    return finish(panels[0], show)


def _course(maps: "QueryMaps", index: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return (times, Q, C) attention, and the edges of those times."""
    patches = np.r_[maps.times[:, 0], maps.times[-1, 1]]
    if index is not None:
        check_count("index", index, least=0)
        if index >= len(maps.data):
            raise ValueError(f"index must be less than {len(maps.data)}, got {index}.")
        return maps.data[index], patches + maps.onsets[index] * maps.continuous
    if not maps.continuous:
        return maps.data.mean(0), patches
    # Each window is followed by a blank, which has no width unless windows were skipped.
    values = np.full((2 * len(maps.data) - 1, *maps.data.shape[2:]), np.nan, np.float32)
    values[::2], gaps = maps.data.mean(1), np.diff(maps.onsets, append=np.inf)
    widths = np.where(gaps < 1.2 * patches[-1], gaps, patches[-1])
    return values, np.column_stack([maps.onsets, maps.onsets + widths]).ravel()
