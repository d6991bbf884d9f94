"""The features that EEG is usually decoded from: spectra, covariances and the waveform.

Each function takes (B, electrodes, T) signals with a mask of the electrodes that are present, and
returns views of one kind, with NaN for what is absent. Saved models rely on these very values.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...model.config import SFREQ
from ...model.profiles import taper
from ...windows.passband import Band
from .matrices import inverse_root

TOP = 45.0  # above it, muscles and the mains
BANDS = (1, 4), (4, 8), (8, 13), (13, 30), (30, TOP)
MOTOR_BAND = 8, 30
BIN_SECONDS, MAX_BINS = 1 / 32, 32
FINE_SECONDS = 5  # the longest stretch in a fine spectrum

Views = dict[str, Tensor]


def spectrum(x: Tensor, present: Tensor, band: Band) -> Views:
    """Return log power by 1 Hz, under three references, and finely for the whole head.

    A rhythm is often plain only once the background that the electrodes share is taken out.
    """
    spectra = _spectra(x, SFREQ, band)
    counts = present.sum(1).clamp(min=1).view(-1, 1, 1, 1)
    average = spectra.sum(1, keepdim=True) / counts
    # Every frequency counts alike, or the slowest waves would decide.
    parts = spectra / (spectra.square().sum((1, 2), keepdim=True) / counts).sqrt().clamp(min=1e-10)
    whitening = _whitening(parts.flatten(2), present, 0.1)
    views = {"spectrum": spectra}
    if x.shape[1] > 1:
        views["spectrum, average reference"] = spectra - average
        views["spectrum, whitened"] = (whitening @ spectra.flatten(2)).view_as(spectra)
    views = {name: _known(_log_power(some), present) for name, some in views.items()}
    if x.shape[-1] > 1.5 * SFREQ:
        fine = _spectra(whitening @ x, min(x.shape[-1], FINE_SECONDS * SFREQ), band, flat=0.7)
        whole = fine.flatten(1, 2)[:, None] / counts.sqrt()
        views["spectrum, fine"] = _known(_log_power(whole), present.any(1, True))
    return views


def covariance(x: Tensor, present: Tensor, band: Band) -> Views:
    """Return the covariance matrices in five bands, and in the band of the motor rhythms."""
    n_samples = max(SFREQ, x.shape[-1])
    parts = torch.view_as_real(torch.fft.rfft(x * taper(x, x.shape[-1], 0.8), n_samples))
    both = present[:, :, None] & present[:, None]

    def within(low: float, high: float) -> Tensor:
        first, last = (int(np.ceil(edge * n_samples / SFREQ)) for edge in (low, high))
        matrices = _shrunk(parts[:, :, first : max(last, first + 1)].flatten(2), present, 0.01)
        return matrices.where(both, torch.nan)

    bands = [Band(*edges) for edges in BANDS if edges[0] < band.high and edges[1] > band.low]
    bands = bands or [band]
    views = {"covariance": torch.stack([within(*edges) for edges in bands], 1)}
    if len(bands) > 1 and band.low < MOTOR_BAND[1] and band.high > MOTOR_BAND[0]:
        views["covariance, 8–30 Hz"] = within(*MOTOR_BAND)[:, None]
    return views


def waveform(x: Tensor, present: Tensor, band: Band) -> Views:
    """Return the means of short bins: as recorded, z-scored, and whitened across electrodes."""
    n_bins = max(1, round(x.shape[-1] / SFREQ / BIN_SECONDS))
    bins = F.adaptive_avg_pool1d(x, min(n_bins, MAX_BINS))
    views = {
        "waveform": bins,
        "waveform, z-scored": bins / x.std(-1, keepdim=True).clamp(min=1e-10),
    }
    if x.shape[1] > 1:
        views["waveform, whitened"] = (
            _whitening(F.adaptive_avg_pool1d(x, n_bins), present, 0.02) @ bins
        )
    return {name: _known(some, present) for name, some in views.items()}


def _spectra(x: Tensor, n_fft: int, band: Band, flat: float = 0.0) -> Tensor:
    """Return (B, electrodes, parts, frequencies): the real and imaginary parts of each stretch."""
    length = min(n_fft, x.shape[-1])
    n_stretches = max(1, int(np.ceil(2 * x.shape[-1] / length - 1)))
    stretches = x.unfold(-1, length, max(1, (x.shape[-1] - length) // max(1, n_stretches - 1)))
    stretches = (stretches - stretches.mean(-1, keepdim=True)) * taper(x, length, flat)
    top = band.high if band.low > TOP - 5 else min(band.high, TOP)
    first, last = (round(edge * n_fft / SFREQ) for edge in (band.low, top))
    spectra = torch.view_as_real(torch.fft.rfft(stretches, n_fft))[..., first : last + 1, :]
    return torch.cat(spectra.unbind(-1), 2)


def _log_power(spectra: Tensor) -> Tensor:
    return (spectra.square().mean(2) + 1e-8).log()


def _shrunk(x: Tensor, present: Tensor, share: float) -> Tensor:
    """Return the covariances of (B, electrodes, samples), drawn a little towards the identity."""
    matrices = x @ x.mT / x.shape[-1]
    power = matrices.diagonal(0, 1, 2).sum(1) / present.sum(1).clamp(min=1)
    identity = torch.eye(x.shape[1]).to(x)
    return (1 - share) * matrices + (share * power + 1e-10)[:, None, None] * identity


def _whitening(x: Tensor, present: Tensor, shrinkage: float) -> Tensor:
    return inverse_root(_shrunk(x, present, shrinkage))


def _known(values: Tensor, present: Tensor) -> Tensor:
    return values.where(present[..., None], torch.nan)
