"""The paper's objective: reconstruct a window of which half the channel-patches are hidden."""

import numpy as np
from torch import Tensor

from ..dataset import Augmentation
from ..model.config import PATCH_SAMPLES
from ..model.losses import pretraining_loss
from ..windows.batch import Batch, random_mask
from .task import Task

FULL_WEIGHT_TOKENS = 20 * 32  # the smallest window in the paper's pretraining


class Pretraining(Task):
    """The paper's loss and its terms, and the masked loss of predicting zero."""

    terms: tuple[str, ...] = ("loss", "masked", "visible", "specialisation", "masked_zero")
    validation_batch_size, max_validation_batches = 16, 32
    size_exponent = 0.5
    shows_profiles = False

    def forward(self, batch: Batch) -> Tensor:
        signals, mask = batch.signals, batch.mask
        outputs = self.model.reconstruct(signals, batch.positions, mask, batch.name_rows)
        return pretraining_loss(*outputs, signals, mask)

    def weight(self, batch: Batch) -> float:
        if self.augmentation == Augmentation():
            return 1.0
        # The gradient of a small subset or crop is mostly noise, and would drown the others.
        return min(1.0, batch.mask[0].numel() / FULL_WEIGHT_TOKENS) ** self.size_exponent

    def _completed(self, batch: Batch, rng: np.random.Generator) -> Batch:
        return half_hidden(batch, rng)


def half_hidden(batch: Batch, rng: np.random.Generator) -> Batch:
    """Hide exactly half of each window's channel-patches."""
    n_windows, n_channels, n_samples = batch.signals.shape
    return batch.masked(random_mask((n_windows, n_channels, n_samples // PATCH_SAMPLES), 0.5, rng))
