"""All that lies between the samples of a window and a model's answer, as one module."""

from dataclasses import dataclass
from typing import Any

import mne
import torch
from torch import Tensor, nn

from ..decoding.predictor import Predictor
from ..model.luna import Encoding, Luna
from ..model.pooling import Pool
from ..runtime.runner import Function, Runner
from ..windows import Batch, Windows
from .preparation import Preparation


class WholeBatches(Runner):
    """Does not cut batches, since a graph does not know their size."""

    def expect(self, n_windows: int, n_channels: int, n_samples: int) -> None:
        """Start no engine, which could not be exported."""

    def encode(self, batch: Batch) -> Encoding:
        return self.network(batch.signals, batch.positions, None, batch.scales)


@dataclass(frozen=True)
class Head:
    """What a graph makes of prepared windows."""

    name: str  # of its output
    function: Function
    metadata: dict[str, Any]
    refuses: Function | None = None  # tells the windows that it must not answer for


def embedding_head(runner: Runner, windows: Windows, pool: Pool) -> Head:
    """Return the rows of ``embed``."""
    return Head("embeddings", runner.embedded(pool, windows.n_patches), {"pool": pool})


def prediction_head(runner: Runner, predictor: Predictor, windows: Windows) -> Head:
    """Return a fitted model's probabilities, or its values in the user's units."""
    combination, targets = predictor.combination, predictor.targets
    if combination and combination.align:
        raise ValueError(
            "A model with align=True cannot be exported, as it needs all of a subject's trials at "
            "once. Fit one without align=."
        )
    if predictor.has_context:
        raise ValueError(
            "A model with context= cannot be exported, as a graph takes each window by itself. Fit "
            "one without context=."
        )
    outputs, is_sized = predictor.function_for(runner, windows)

    def predict(batch: Batch) -> Tensor:
        return targets.decode_tensor(outputs(batch)[:, targets.order])

    def in_another_unit(batch: Batch) -> Tensor:
        assert combination is not None
        return combination.layout.in_another_unit(batch.scales * torch.tensor(is_sized)).any(1)

    name, key = ("values", "targets") if targets.kind == "values" else ("probabilities", "classes")
    metadata = {key: [targets.names[i] for i in targets.order]}
    return Head(name, predict, metadata, in_another_unit if is_sized.any() else None)


class Pipeline(nn.Module):
    """Maps (B, channels, samples) as recorded to the head's rows.

    A graph cannot raise an error, so it gives NaN for a window that is not finite, is flat in all
    channels, or has a channel in another unit than the head relies on.
    """

    def __init__(self, network: Luna, head: Head, epochs: mne.BaseEpochs, windows: Windows) -> None:
        super().__init__()
        self.network, self._head = network, head
        n_in = min(len(epochs.times), round(windows.seconds * windows.sfreq))
        self.preparation = Preparation(windows, windows.projection(epochs.info), n_in)

    def forward(self, samples: Tensor) -> Tensor:
        batch = self.preparation(samples)
        is_usable = batch.scales.isfinite().all(1) & (batch.scales > 0).any(1)
        if self._head.refuses:
            is_usable = is_usable & ~self._head.refuses(batch)
        rows = self._head.function(batch)
        return rows.where(is_usable.view(-1, *[1] * (rows.ndim - 1)), torch.nan)
