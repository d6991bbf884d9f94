"""The importance of channels, times and bands."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..utils.docs import fill_doc
from .canvas import finish, get_axes
from .topomaps import draw_topomaps

if TYPE_CHECKING:
    from ..decoding.explaining import Explanation


@fill_doc
def plot_explanation(
    explanation: "Explanation", *, axes: Sequence[Axes] | None = None, show: bool = True
) -> Figure:
    """Plot the importance of channels, times and bands as a topomap, a time course and a spectrum.

    Channels whose confidence interval is above zero are circled. The intervals of times and bands
    are shaded.

    Parameters
    ----------
    explanation : Explanation
        The result of :func:`mne_luna.explain`.

    Returns
    -------
    fig : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    mne_luna.explain

    Examples
    --------
    >>> clf = mne_luna.LunaClassifier("mini", frozen=True).fit(epochs[:40], y[:40])
    >>> found = mne_luna.explain(clf, epochs[40:], y[40:], n_pairs=2)
    >>> fig = mne_luna.viz.plot_explanation(found)
    """
    head, *panels = get_axes(axes, (11, 3.25), (1, 3))
    channels, label = explanation.channels, f"importance ({explanation.unit})"
    points = draw_topomaps([head], explanation.layout, channels.values[None], "", signed=True)
    clear = points[channels.intervals[:, 0] > 0]
    head.scatter(
        clear[:, 0], clear[:, 1], s=3000 / (10 + len(points)), fc="none", ec="black", zorder=4
    )
    head.set_title("channels (ringed: clearly above 0)", size="medium")
    courses = {"time (s)": explanation.times, "frequency (Hz)": explanation.bands}
    for panel, (name, (spans, values, intervals)) in zip(panels, courses.items(), strict=True):
        edges = [spans[0, 0], *spans[:, 1]]
        panel.stairs(intervals[:, 1], edges, baseline=intervals[:, 0], fill=True, alpha=0.25)
        panel.stairs(values, edges, baseline=None, color="C0", linewidth=1.5)
        panel.axhline(0, color="0.5", linestyle=":")
        panel.use_sticky_edges = False
        panel.set(xlabel=name, ylabel=label, xmargin=0, ymargin=0.05)
        panel.spines[["top", "right"]].set_visible(False)
    return finish(head, show)
