"""The spectral objective: from a poorer copy of a window, predict its profiles and its waveform."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..model.config import PATCH_SAMPLES
from ..model.losses import pretraining_loss
from ..model.noise import uniform
from ..model.overview import N_STEPS
from ..model.profiles import FINE, profiles
from ..windows import Batch
from .pretraining import Pretraining, half_hidden
from .simulation import low_passed, with_rhythms

ONE_MASKED_IN = 2  # windows, which keeps the decoder of use
PEAK_WEIGHT = 0.3
SUBSET_SHARE = 0.3  # of the batches, which the network sees with fewer channels than it predicts


class SpectralPretraining(Pretraining):
    """The loss, the errors in profiles and waveforms, and the terms of the paper's objective."""

    terms = ("loss", "profile", "waveform", *Pretraining.terms[1:])
    size_exponent = 0.25
    shows_profiles = True

    def forward(self, batch: Batch) -> Tensor:
        whole = with_rhythms(batch) if self.training else batch
        # Validation always hides every third channel, or copying the input would win it.
        seen = low_passed(_some_channels(whole)) if self.training else _two_in_three(whole)
        model, is_masked = self.model, seen.mask.any((1, 2))
        latent, attention, location = model(seen.signals, seen.positions, seen.mask, seen.scales)
        is_live = (whole.scales > 0)[..., None]

        guess = model.maps["profile"](latent.mean(1, keepdim=True), whole.positions).float()
        errors = guess - profiles(whole.signals, whole.positions, whole.scales)
        errors = errors * (is_live & ~is_masked[:, None, None])
        # A peak in one band would count for little beside the spectrum's broad shape.
        peaks = errors[..., : len(FINE)].mean(1).diff(n=2) / 2
        profile = _size(errors) + PEAK_WEIGHT * _size(peaks)

        guess = model.maps["waveform"](latent, whole.positions).float()
        errors = (guess - F.avg_pool1d(whole.signals, PATCH_SAMPLES // N_STEPS)) * is_live
        # So would what tells the channels apart, beside what they share.
        waveform = _size(errors) + _size(errors - errors.mean(1, keepdim=True))

        # The decoder runs on at least one window, as all ranks need the same gradients.
        rows = is_masked.argsort(descending=True, stable=True)[: max(1, int(is_masked.sum()))]
        assert model.decoder is not None
        guess = model.decoder(latent[rows], location[rows], seen.name_rows[rows])
        share = ONE_MASKED_IN * is_masked.float().mean()
        paper, *terms = pretraining_loss(
            guess, attention, seen.signals[rows], seen.mask[rows], share
        )
        return torch.stack([profile + waveform + paper, profile, waveform, *terms])

    def _completed(self, batch: Batch, rng: np.random.Generator) -> Batch:
        batch = half_hidden(batch, rng)
        turn = (np.arange(len(batch)) + rng.integers(ONE_MASKED_IN)) % ONE_MASKED_IN
        batch.mask[turn > 0] = False
        return batch


def _some_channels(batch: Batch) -> Batch:
    """Keep all channels, or at random from a half of them up."""
    n_channels, (chance, share) = batch.signals.shape[1], uniform(batch.signals, 2).tolist()
    if chance > SUBSET_SHARE:
        return batch
    kept = uniform(batch.signals, n_channels).argsort()[: max(1, int(n_channels * (1 + share) / 2))]
    return batch.map(lambda x: x[:, kept])


def _two_in_three(batch: Batch) -> Batch:
    kept = [index for index in range(batch.signals.shape[1]) if index % 3 < 2]
    return batch.map(lambda x: x[:, kept])


def _size(errors: Tensor) -> Tensor:
    return F.smooth_l1_loss(errors, torch.zeros_like(errors))
