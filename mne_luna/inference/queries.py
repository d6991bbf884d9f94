"""Where the model's learned queries look."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from mne.utils import verbose

from .. import viz
from ..channels import Channels, Montage, Picks
from ..model.luna import Luna
from ..runtime.runner import Runner
from ..utils.docs import fill_doc
from ..utils.files import PathLike
from ..windows import Instance, Windowing, Windows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class QueryMaps:
    """The attention of each learned query to each channel, as returned by :func:`query_maps`.

    Attributes
    ----------
    data : array, shape (n_windows, n_patches, n_queries, n_channels)
        The attention weights, which sum to 1 over the channels.
    onsets : array, shape (n_windows,)
        The time of each epoch or window in seconds, as in :class:`Embeddings`.
    times : array, shape (n_patches, 2)
        The start and end of each patch, in seconds from the onset.
    channels : Channels
        The channels used and left out.
    continuous : bool
        Whether the data were a Raw.

    See Also
    --------
    mne_luna.query_maps
    mne_luna.viz.plot_queries
    mne_luna.viz.plot_queries_over_time

    Examples
    --------
    >>> maps = mne_luna.query_maps(epochs[:5], "mini")
    >>> bool(np.allclose(maps.average().sum(axis=1), 1))
    True
    """

    data: np.ndarray
    onsets: np.ndarray
    times: np.ndarray
    channels: Channels
    continuous: bool

    def __repr__(self) -> str:
        form = "<QueryMaps | {} windows × {} patches × {} queries × {} channels>"
        return form.format(*self.data.shape)

    def average(self) -> np.ndarray:
        """Average the attention over all windows and patches.

        Returns
        -------
        attention : array, shape (n_queries, n_channels)
            The mean attention weights.

        See Also
        --------
        mne_luna.viz.plot_queries
        """
        return self.data.mean((0, 1), dtype=float)

    @fill_doc
    def plot(self, *, axes: "Sequence[Axes] | None" = None, show: bool = True) -> "Figure":
        """Plot the mean attention of each query as a topomap.

        Returns
        -------
        fig : matplotlib.figure.Figure
            The figure.

        See Also
        --------
        mne_luna.viz.plot_queries
        """
        return viz.plot_queries(self, axes=axes, show=show)

    @fill_doc
    def plot_over_time(
        self, *, index: int | None = None, axes: "Sequence[Axes] | None" = None, show: bool = True
    ) -> "Figure":
        """Plot the attention of each query by channel and time.

        Returns
        -------
        fig : matplotlib.figure.Figure
            The figure.

        See Also
        --------
        mne_luna.viz.plot_queries_over_time
        """
        return viz.plot_queries_over_time(self, index=index, axes=axes, show=show)


@fill_doc
@verbose
def query_maps(
    inst: Instance,
    model: PathLike | Luna = "base",
    *,
    picks: Picks = None,
    montage: Montage | None = None,
    reference: str | None = None,
    window: float | None = None,
    step: float | None = None,
    reject_by_annotation: bool = True,
    device: str | torch.device = "auto",
    verbose: bool | str | int | None = None,
) -> QueryMaps:
    """Compute how much each of the network's learned queries attends to each channel.

    LUNA summarises any montage with a few queries, each of which weights the channels anew for
    every 156 ms patch. The weights show where the network reads. They do not locate sources, nor
    show what a classifier relies on: use :func:`explain` for the latter.

    Returns
    -------
    maps : QueryMaps
        The attention weights.

    See Also
    --------
    mne_luna.QueryMaps
    mne_luna.viz.plot_queries
    mne_luna.explain

    Examples
    --------
    >>> maps = mne_luna.query_maps(epochs[:5], "mini")
    >>> n_epochs, n_patches, n_queries, n_channels = maps.data.shape
    >>> n_epochs, n_channels
    (5, 8)
    """
    windows = Windowing(picks, montage, reference, window, step, reject_by_annotation).open(inst)
    return attend_to_windows(Runner(model, device), windows)


def attend_to_windows(runner: Runner, windows: Windows) -> QueryMaps:
    """Return the maps of planned windows."""
    rows, data = runner.run(lambda batch: runner.encode(batch).attention, windows)
    times = windows.spans(np.arange(windows.n_patches + 1))
    return QueryMaps(data, windows.onsets[rows], times, windows.channels, windows.filter.continuous)
