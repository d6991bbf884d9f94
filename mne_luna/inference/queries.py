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
    """Each query's attention to each channel, patch by patch, from :func:`query_maps`.

    Attributes
    ----------
    data : array, shape (n, patches, queries, channels)
        For each epoch or window. It sums to one over the channels.
    onsets : array, shape (n,)
        As in :class:`Embeddings`.
    times : array, shape (patches, 2)
        The start and end of each patch, in seconds from the onset.
    channels : Channels
        The channels used and left out.
    continuous : bool
        Whether the rows are windows of a Raw.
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
        """Return the (queries, channels) means over all windows and patches."""
        return self.data.mean((0, 1), dtype=float)

    def plot(self, *, axes: "Sequence[Axes] | None" = None, show: bool = True) -> "Figure":
        """Draw topomaps; see :func:`mne_luna.viz.plot_queries`."""
        return viz.plot_queries(self, axes=axes, show=show)

    def plot_over_time(
        self, *, index: int | None = None, axes: "Sequence[Axes] | None" = None, show: bool = True
    ) -> "Figure":
        """Draw channels by time; see :func:`mne_luna.viz.plot_queries_over_time`."""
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
    """Find which channels each of the model's learned queries attends to.

    Attention shows where the model reads. It does not show where a source lies, nor what a
    classifier relies on.

    Returns
    -------
    maps : QueryMaps
    """
    windows = Windowing(picks, montage, reference, window, step, reject_by_annotation).open(inst)
    return attend_to_windows(Runner(model, device), windows)


def attend_to_windows(runner: Runner, windows: Windows) -> QueryMaps:
    """Return the maps of planned windows."""
    rows, data = runner.run(lambda batch: runner.encode(batch).attention, windows)
    times = windows.spans(np.arange(windows.n_patches + 1))
    return QueryMaps(data, windows.onsets[rows], times, windows.channels, windows.filter.continuous)
