"""All that lies between the samples of a window and a model's answer, as one module."""

from dataclasses import dataclass
from typing import Any

import mne
import numpy as np
import torch
from torch import Tensor, nn

from ..decoding.combination import COMBINED
from ..decoding.features.layout import Layout
from ..decoding.predictor import Predictor
from ..model.luna import Encoding, Luna
from ..model.pooling import Pool, segment_edges
from ..runtime.runner import Function, Runner
from ..training.options import LUNA
from ..windows import Batch, Windows
from .preparation import Preparation


class WholeBatches(Runner):
    """Does not cut batches, since a graph does not know their size."""

    def encode(self, batch: Batch) -> Encoding:
        return self.network(batch.signals, batch.positions, None, batch.scales)


@dataclass(frozen=True)
class Head:
    """What a graph makes of prepared windows."""

    name: str  # of its output
    function: Function
    metadata: dict[str, Any]
    layout: Layout | None = None  # if it relies on the unit of its training data


def embedding_head(runner: Runner, windows: Windows, pool: Pool) -> Head:
    """Return the rows of ``embed``."""
    pooled = runner.pooled(segment_edges(pool, windows.n_patches))
    function = pooled if pool else lambda batch: runner.encode(batch).latent
    return Head("embeddings", function, {"pool": pool})


def prediction_head(runner: Runner, predictor: Predictor, windows: Windows) -> Head:
    """Return a fitted model's probabilities, or its values in the user's units."""
    combination, targets = predictor.combination, predictor.targets
    if combination and combination.align:
        raise ValueError(
            "A model with align=True cannot be exported, as it needs all of a subject's trials at "
            "once. Fit one without align=."
        )
    places = predictor.places_of(windows) if combination else None
    # Those of finetune are in the user's order, but an estimator's classes_ are sorted.
    order = np.argsort(targets.names) if targets.kind == "classes" else range(len(targets.names))

    def predict(batch: Batch) -> Tensor:
        x = (
            runner.logits(batch)
            if places is None
            else predictor.views(runner, places, batch)[COMBINED]
        )
        if targets.kind == "values":
            return x * x.new_tensor(targets.spread) + x.new_tensor(targets.centre)
        return x[:, [*map(int, order)]].softmax(1) if targets.kind == "classes" else x.sigmoid()

    name, key = ("values", "targets") if targets.kind == "values" else ("probabilities", "classes")
    layout = combination.layout if combination and combination.kinds != {LUNA} else None
    return Head(name, predict, {key: [targets.names[i] for i in order]}, layout)


class Pipeline(nn.Module):
    """Maps (B, channels, samples) as recorded to the head's rows.

    A graph cannot raise an error, so it gives NaN for a window that is not finite, is flat in all
    channels, or has a channel in another unit than the head relies on.
    """

    def __init__(self, network: Luna, head: Head, epochs: mne.BaseEpochs, windows: Windows) -> None:
        super().__init__()
        self.network, self._head = network, head
        n_in = min(len(epochs.times), round(windows.seconds * windows.sfreq))
        self.preparation = Preparation(windows, _projection(epochs, windows), n_in)

    def forward(self, samples: Tensor) -> Tensor:
        batch, layout = self.preparation(samples), self._head.layout
        is_usable = batch.scales.isfinite().all(1) & (batch.scales > 0).any(1)
        if layout:
            is_usable = is_usable & ~layout.in_another_unit(batch.scales).any(1)
        rows = self._head.function(batch)
        return rows.where(is_usable.view(-1, *[1] * (rows.ndim - 1)), torch.nan)


def _projection(epochs: mne.BaseEpochs, windows: Windows) -> np.ndarray:
    """Return the matrix from all channels to the windows' inputs, with any projectors they got."""
    identity = mne.EvokedArray(np.eye(len(epochs.ch_names)), epochs.info, verbose="error")
    if windows.info["projs"] != epochs.info["projs"]:
        identity.apply_proj(verbose="error")
    return identity.data[windows.picks]
