"""A recording against the model's reconstruction of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..utils.checks import check_positive, listing
from ..utils.docs import fill_doc
from .canvas import add_legend, finish, get_axes, literal

if TYPE_CHECKING:
    from ..windows.windowing import Instance

MAX_CHANNELS = 8


@fill_doc
def plot_reconstruction(
    inst: "Instance",
    reconstruction: "Instance",
    *,
    picks: Sequence[str] | None = None,
    start: float | None = None,
    duration: float = 5.0,
    index: int = 0,
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Plot the original EEG, overlaid with the network's estimates of the hidden samples.

    Parameters
    ----------
    inst, reconstruction : mne.io.Raw | mne.Epochs | mne.Evoked
        The input and the output of :func:`mne_luna.reconstruct`.
    picks : list of str | None
        The names of the channels to plot. By default, up to eight that have hidden samples.
    start : float | None
        The first time to plot, in seconds. By default, a second before the first hidden sample.
    duration : float
        The maximum time to plot, in seconds.
    index : int
        For Epochs, the index of the epoch to plot.

    Returns
    -------
    fig : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    mne_luna.reconstruct

    Examples
    --------
    >>> filled = mne_luna.reconstruct(raw, "mini", span=(10, 11), channels=["C3", "C4"])
    >>> fig = mne_luna.viz.plot_reconstruction(raw, filled)
    """
    check_positive("duration", duration)
    if inst.ch_names != reconstruction.ch_names or len(inst.times) != len(reconstruction.times):
        raise ValueError(
            "inst and reconstruction differ in channels or times. Pass the input and the output "
            "of reconstruct()."
        )
    names = inst.ch_names if picks is None else np.atleast_1d(picks).tolist()
    if absent := [name for name in names if name not in inst.ch_names]:
        raise ValueError(
            f"picks must be names of channels, but the data have no {listing(absent)}."
        )
    both = (one[index] if hasattr(one, "events") else one for one in (inst, reconstruction))
    original, filled = (one.get_data(names).reshape(len(names), -1) for one in both)
    hidden = (original != filled) & ~np.isnan(filled)
    if not hidden.any():
        raise ValueError(
            "Nothing is hidden in these channels. Pass other picks=, or another index=."
        )
    times = inst.times
    start = max(times[0], times[hidden.any(0).argmax()] - 1) if start is None else start
    shown = (times >= start) & (times <= start + duration)
    rows = np.arange(len(names)) if picks is not None else np.flatnonzero(hidden[:, shown].any(1))
    if not (shown.any() and len(rows)):
        raise ValueError(
            f"Nothing is hidden in the {duration:g} s from {start:g} s. Pass another start=."
        )
    if picks is None:
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, MAX_CHANNELS).round().astype(int))]
    original, filled, hidden = (x[rows][:, shown] for x in (original, filled, hidden))
    known = np.where(np.isfinite(original), original, filled)
    centres = np.median(known, axis=1, keepdims=True)
    spacing = 6 * float(np.median(known.std(1))) or 1.0
    shifts = centres + spacing * np.arange(len(rows))[:, None]
    (axes,) = get_axes(axes, (9, 1.4 + 0.55 * len(rows)))
    guess = np.where(hidden, filled, np.nan)
    handles: list[Any] = [
        axes.plot(times[shown], ((x - shifts) / spacing).T, color=colour, linewidth=width)[0]
        for x, colour, width in ((original, "0.3", 0.7), (guess, "C3", 1.0))
    ]
    for row, where in enumerate(hidden):
        band = axes.fill_between(times[shown], -row - 0.5, -row + 0.5, where, color="0.92", lw=0)
    axes.set_yticks(-np.arange(len(rows)), [literal(names[row]) for row in rows])
    height = f"a row is {1e6 * spacing:.3g} µV high"
    axes.set(xlabel="time (s)", xlim=times[shown][[0, -1]], ylabel=height)
    add_legend(axes, [*handles, band], ["original", "reconstruction", "hidden"])
    return finish(axes, show)
