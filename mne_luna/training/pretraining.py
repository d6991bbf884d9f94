"""The pretraining task: reconstruct a window of which half the channel-patches are hidden."""

import numpy as np
import torch
from torch import Tensor, nn

from ..datasets.augmentation import Augmentation, Examples, load_examples
from ..datasets.sampling import Sampler
from ..inputs.decoder_rows import decoder_rows
from ..model.config import PATCH_SAMPLES
from ..model.losses import pretraining_loss, reconstruction_losses
from ..model.luna import Luna
from .step import Batch

MAX_VALIDATION_WINDOWS = 512
FULL_WEIGHT_TOKENS = 20 * 32  # the smallest window in the paper's pretraining
# Channel-patches in one pass with gradients: what stays near a core's cache, and on a GPU
# a few GB of activations.
CPU_TOKENS = 2**14
GPU_TOKENS = 2**18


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
        training: Sampler,
        validation: Sampler,
        augmentation: Augmentation,
        seed: int,
    ) -> None:
        self.model = model
        self.module: nn.Module = Objective(model)
        self._training, self._validation = training, validation
        self._augmentation, self._seed = augmentation, seed
        self.n_batches = len(training)
        most = max(1, MAX_VALIDATION_WINDOWS // validation.batch_size)
        self.n_validation_batches = min(len(validation), most)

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

    def weight(self, batch: Batch) -> float:
        # The gradient of a few channel-patches is mostly noise, and would drown the others.
        return min(1.0, _n_tokens(batch) / FULL_WEIGHT_TOKENS) ** 0.5

    def piece_size(self, batch: Batch, device: torch.device) -> int:
        most = GPU_TOKENS if device.type == "cuda" else CPU_TOKENS
        return max(1, most // _n_tokens(batch))


def _n_tokens(batch: Batch) -> int:
    return batch[0][0].numel() // PATCH_SAMPLES


def masked_batch(examples: Examples, rng: np.random.Generator) -> Batch:
    """Return the arguments of :class:`Objective`, with exactly half of each window hidden."""
    n_windows, n_channels, n_samples = examples.signals.shape
    n_tokens = n_channels * n_samples // PATCH_SAMPLES
    half = np.tile(np.arange(n_tokens) < n_tokens // 2, (n_windows, 1))
    mask = rng.permuted(half, axis=1).reshape(n_windows, n_channels, -1)
    rows = decoder_rows(examples.positions, examples.bipolar)
    return tuple(map(torch.from_numpy, (examples.signals, examples.positions, mask, rows)))
