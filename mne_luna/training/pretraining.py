"""The pretraining task: reconstruct a window of which half the channel-patches are hidden."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..datasets.augmentation import Augmentation, Examples, load_examples
from ..datasets.sampling import Sampler, Span
from ..inputs.decoder_rows import decoder_rows
from ..model.config import PATCH_SAMPLES
from ..model.losses import pretraining_loss, reconstruction_losses
from ..model.luna import Luna
from .settings import Settings
from .step import Batch

VALIDATION_BATCH_SIZE = 16
MAX_VALIDATION_BATCHES = 32
FULL_WEIGHT_TOKENS = 20 * 32  # the smallest window in the paper's pretraining


class Objective(nn.Module):
    """The paper's loss and its terms, and the masked loss of predicting zero."""

    def __init__(self, model: Luna) -> None:
        super().__init__()
        self.model = model

    def forward(self, signals: Tensor, positions: Tensor, mask: Tensor, rows: Tensor) -> Tensor:
        outputs = self.model.reconstruct(signals, positions, mask, rows)
        loss = pretraining_loss(*outputs, signals, mask)
        zero = reconstruction_losses(torch.zeros_like(signals), signals, mask)[0]
        return torch.stack([loss.total, loss.masked, loss.visible, loss.specialisation, zero])


class Pretraining:
    """Batches of masked windows. Validation windows are whole, and their masks never change."""

    terms: tuple[str, ...] = ("loss", "masked", "visible", "specialisation", "masked_zero")

    def __init__(
        self,
        model: Luna,
        training: Sequence[Span],
        validation: Sequence[Span],
        augmentation: Augmentation,
        settings: Settings,
        n_ranks: int,
    ) -> None:
        self.model = model
        self.module: nn.Module = Objective(model)
        self._augmentation, self._seed = augmentation, settings.seed
        self._training = Sampler(training, settings.batch_size, self._seed, n_ranks)
        self._validation = Sampler(validation, VALIDATION_BATCH_SIZE, self._seed)
        self.n_batches = len(self._training)
        self.n_validation_batches = min(len(self._validation), MAX_VALIDATION_BATCHES)

    def batch(self, number: int, turn: int) -> Batch:
        windows, rng = self._training[number], self._rng(0, number)
        shape = self._augmentation.draw_shape(windows[0][0], self._rng(1, turn))
        return masked_batch(load_examples(windows, shape, self._augmentation.bipolar, rng), rng)

    def validation_batch(self, number: int) -> Batch:
        windows, rng = self._validation[number], self._rng(2, number)
        shape = windows[0][0].n_channels, windows[0][0].n_samples
        return masked_batch(load_examples(windows, shape, 0.0, rng), rng)

    def _rng(self, purpose: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, purpose, number])

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.model.parameters()), "rate_share": 1.0}]

    def weight(self, batch: Batch) -> float:
        if self._augmentation == Augmentation():
            return 1.0
        # The gradient of a small subset or crop is mostly noise, and would drown the others.
        return min(1.0, batch[0][0].numel() / PATCH_SAMPLES / FULL_WEIGHT_TOKENS) ** 0.5


def masked_batch(examples: Examples, rng: np.random.Generator) -> Batch:
    """Return the arguments of :class:`Objective`, with exactly half of each window hidden."""
    n_windows, n_channels, n_samples = examples.signals.shape
    n_tokens = n_channels * n_samples // PATCH_SAMPLES
    half = np.tile(np.arange(n_tokens) < n_tokens // 2, (n_windows, 1))
    mask = rng.permuted(half, axis=1).reshape(n_windows, n_channels, -1)
    rows = decoder_rows(examples.positions, examples.bipolar)
    return tuple(map(torch.from_numpy, (examples.signals, examples.positions, mask, rows)))
