"""A set of features is a function of a batch; several are computed in one pass."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ...dataset import WindowSet
from ...model.layers import in_float32
from ...model.pooling import count_segments, segment_edges
from ...runtime.passes import inference_batch_size
from ...runtime.runner import Runner
from ...training.options import LUNA
from ...utils.helpers import chunks
from ...windows import Batch, Conditions
from . import standard
from .layout import MAX_COLUMNS, MAX_COVARIANCE_COLUMNS, Layout, lined_up

SEGMENTS_WITHOUT_EVENTS = 4

Features = dict[str, Tensor]  # a row for each window, by views like "spectrum, fine"
Places = Callable[[Batch], np.ndarray]  # the (B, C) indices of a batch's channels in a layout

_STANDARD = {
    "spectrum": (standard.spectrum, MAX_COLUMNS),
    "covariance": (standard.covariance, MAX_COVARIANCE_COLUMNS),
    "waveform": (standard.waveform, MAX_COLUMNS),
}


@dataclass(frozen=True)
class FeatureSet:
    """A named function from a batch to some views of it, with NaN for what is unknown."""

    name: str
    function: Callable[[Batch], Features]


def frozen_luna(runner: Runner, conditions: Conditions, pool: str | int) -> FeatureSet:
    """Return the (segments, H) means of the latent."""
    width = runner.network.config.latent_width
    if pool == "auto" and not conditions.around_events:
        pool = SEGMENTS_WITHOUT_EVENTS
    edges = segment_edges(count_segments(pool, conditions.n_patches, width), conditions.n_patches)
    pooled = runner.pooled(edges)
    return FeatureSet(LUNA, lambda batch: {LUNA: pooled(batch).float().unflatten(1, (-1, width))})


def tuned_luna(runner: Runner) -> FeatureSet:
    """Return the outputs of a network that has heads."""
    logits = runner.logits()
    return FeatureSet(LUNA, lambda batch: {LUNA: logits(batch).float()})


def standard_sets(
    names: Collection[str], layout: Layout, conditions: Conditions, places: Places
) -> list[FeatureSet]:
    """Return those of the standard kinds that are named."""

    def compute(kind: Callable[..., Features], columns: np.ndarray, batch: Batch) -> Features:
        batch = batch.map(_off_mps)
        own = torch.from_numpy(np.r_[columns, -1][places(batch)]).to(batch.signals.device)
        with in_float32(own):
            x, present = lined_up(batch, own, int(columns.max()) + 1, layout.levels[1])
            return kind(x[..., : conditions.n_recorded], present, conditions.passband)

    return [
        FeatureSet(name, partial(compute, kind, layout.columns(most)))
        for name, (kind, most) in _STANDARD.items()
        if name in names
    ]


class Joined:
    """Makes one function for the runner of several sets, and takes its results apart again."""

    def __init__(self, sets: Sequence[FeatureSet]) -> None:
        self._sets, self._shapes = sets, dict[str, torch.Size]()

    def views(self, batch: Batch) -> Features:
        """Return the views of all sets."""
        return {k: _off_mps(x) for one in self._sets for k, x in one.function(batch).items()}

    def __call__(self, batch: Batch) -> Tensor:
        views = self.views(batch)
        self._shapes = {name: x.shape[1:] for name, x in views.items()}
        return torch.cat([x.flatten(1) for x in views.values()], 1)

    def apart(self, table: np.ndarray) -> Features:
        """Return the views in some of the function's rows."""
        parts = torch.from_numpy(table).split([s.numel() for s in self._shapes.values()], 1)
        return {k: x.unflatten(1, s) for (k, s), x in zip(self._shapes.items(), parts, strict=True)}


def extract(
    sets: Sequence[FeatureSet],
    windows: WindowSet,
    rows: np.ndarray,
    runner: Runner,
) -> Features:
    """Return the features of ascending windows, sharing the work among the ranks."""
    function, batches, ranks = Joined(sets), [], runner.ranks
    own = rows[min(ranks.rank, len(rows) - 1) :: ranks.size]  # each needs some, for their shapes
    for n_channels, some in windows.by_channel_count(own).items():
        shape = len(some), n_channels, windows.n_samples
        if any(one.name == LUNA for one in sets):
            runner.expect(*shape)
        batches += chunks(some, inference_batch_size(shape, runner.network.config, runner.device))
    done = runner.map(function, batches, windows.load)
    table = None
    for some, result in done if ranks.size == 1 else chain(*ranks.gather(list(done))):
        table = np.empty((len(rows), result.shape[1]), np.float32) if table is None else table
        table[rows.searchsorted(some)] = result
    assert table is not None
    return function.apart(table)


def _off_mps(x: Tensor) -> Tensor:
    """Apple's GPUs lack eigenvalues, so all but the network runs on the CPU beside them."""
    return x.cpu() if x.is_mps else x
