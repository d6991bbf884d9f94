"""Changes to a batch of tensors that a lab's few recordings would not show a network."""

from dataclasses import replace

import torch
from torch import Tensor

from ..model.config import SFREQ
from ..model.layers import in_float32
from ..model.noise import normal_like, uniform
from ..model.profiles import N_HARMONICS, harmonics, relative
from ..windows import Batch

N_RHYTHMS, RHYTHM_SHARE, RHYTHM_BAND = 2, 0.5, (3, 42)
LOWPASS_SHARE, LOWPASS_EDGES = 0.3, (20, 100)


def with_rhythms(batch: Batch) -> Batch:
    """Add narrow-band sources with smooth maps, about as large as the background in their band."""
    x, sizes = batch.signals, relative(batch.scales)
    (n_windows, n_channels, n_samples), shape = x.shape, (len(x), N_RHYTHMS, 1)

    def normal(*shape: int) -> Tensor:
        return normal_like(x.new_empty(shape))

    def wave(frequency: Tensor, drift: Tensor | float = 0.0) -> Tensor:
        times = torch.arange(n_samples, device=x.device) / SFREQ
        return (2 * torch.pi * (frequency * times + uniform(x, *shape)) + drift).sin()

    frequency = _log_uniform(x, RHYTHM_BAND, shape)
    background = (x.diff().std(-1) * sizes).median(1).values[:, None, None]
    amplitude = background / 2 * (frequency / 10) ** -0.7 * (0.6 * normal(*shape)).exp()
    amplitude = amplitude * (uniform(x, *shape) < RHYTHM_SHARE)
    sources = amplitude * wave(frequency, 0.7 * normal(*shape) * wave(uniform(x, *shape)))
    with in_float32(x):
        maps = harmonics(batch.positions) @ normal(n_windows, N_HARMONICS, N_RHYTHMS) / 1.5
        added = (maps + 0.3 * normal(n_windows, n_channels, N_RHYTHMS)) @ sources
    return _standardised(batch, x * sizes[..., None] + added, batch.scales > 0)


def low_passed(batch: Batch) -> Batch:
    """Filter some windows at random edges, so that an amplifier's edge comes to mean nothing."""
    x, shape = batch.signals, (len(batch), 1, 1)
    edge = _log_uniform(x, LOWPASS_EDGES, shape)
    edge = edge.where(uniform(x, *shape) < LOWPASS_SHARE, torch.inf)
    gain = 1 / (1 + (torch.fft.rfftfreq(x.shape[-1], 1 / SFREQ, device=x.device) / edge) ** 12)
    filtered = torch.fft.irfft(torch.fft.rfft(x) * gain, x.shape[-1])
    return _standardised(batch, filtered, batch.scales)


def _log_uniform(like: Tensor, edges: tuple[float, float], shape: tuple[int, ...]) -> Tensor:
    return edges[0] * (edges[1] / edges[0]) ** uniform(like, *shape)


def _standardised(batch: Batch, signals: Tensor, units: Tensor) -> Batch:
    """Return the batch with these signals, each channel of which is in its unit; 0 if flat."""
    spread, mean = torch.std_mean(signals, -1, keepdim=True)
    signals = (signals - mean) / spread.where((spread > 0) & (units > 0)[..., None], torch.inf)
    return replace(batch, signals=signals, scales=units * spread[..., 0])
