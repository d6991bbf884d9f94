"""Where the model's learned queries look."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from mne.utils import verbose

from .. import viz
from ..inputs.channels import Channels
from ..inputs.montages import Montage
from ..inputs.picking import Picks
from ..inputs.recording import Instance, open_windows
from ..inputs.windows import Windows
from ..model.config import PATCH_SAMPLES
from ..model.luna import Luna
from ..utils.files import PathLike
from .batching import run_on_windows
from .devices import choose_device
from .lending import model_for_inference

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
        return "<QueryMaps | {} windows × {} patches × {} queries × {} channels>".format(
            *self.data.shape
        )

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

    Parameters
    ----------
    inst, model, picks, montage, reference, window, step, reject_by_annotation, device, verbose
        As for :func:`embed`.

    Returns
    -------
    maps : QueryMaps
    """
    device = choose_device(device)
    channels, windows = open_windows(
        inst,
        picks=picks,
        montage=montage,
        reference=reference,
        window=window,
        step=step,
        reject_by_annotation=reject_by_annotation,
    )
    with model_for_inference(model, device) as (network, _):
        return attend_to_windows(network, channels, windows, device=device, precision="float32")


def attend_to_windows(network: Luna, channels: Channels, windows: Windows, **how: Any) -> QueryMaps:
    """Return the maps of planned windows; ``how`` has the options of ``run_on_windows``."""
    positions = torch.tensor(channels.positions, device=how["device"])
    rows, data = run_on_windows(lambda x: network(x, positions).attention, windows, **how)
    times = windows.spans(np.arange(windows.n_samples // PATCH_SAMPLES + 1))
    return QueryMaps(data, windows.onsets[rows], times, channels, windows.filter.continuous)
