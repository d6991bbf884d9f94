"""Stage 1: a token for each channel and patch, from waveform, spectrum and location.

Inside this stage features come before patches, (B, features, N): the convolutions and the
Fourier transform are then small matrix products, and the steps between them run over long
contiguous rows.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import PATCH_SAMPLES
from .layers import MLP, gelu, in_float32
from .noise import normal_like

N_BINS = PATCH_SAMPLES // 2 + 1
POSITION_JITTER = 0.02
ABOVE_ROUNDING = 1e-3


def cut_patches(signals: Tensor) -> Tensor:
    """Cut (B, C, T) signals into (B, S, C, 40) patches."""
    return signals.unflatten(-1, (-1, PATCH_SAMPLES)).transpose(1, 2).contiguous()


class PatchConvolution(nn.Module):
    """Convolution, GroupNorm and GELU along a patch: (B, in·steps, N) to (B, out·4, N)."""

    taps: Tensor

    def __init__(self, n_in: int, n_out: int, *, n_steps: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(n_in, n_out, (1, kernel))
        self.norm = nn.GroupNorm(4, n_out)
        # taps[k, o, i] is 1 where weight k carries input step i to output step o.
        k, o, i = np.ogrid[:kernel, : n_steps // stride, :n_steps]
        taps = torch.from_numpy(i == o * stride + k - kernel // 2).float()
        self.register_buffer("taps", taps, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        n_filters, n_steps = self.conv.out_channels, self.taps.shape[1]
        matrix = torch.tensordot(self.conv.weight[:, :, 0], self.taps, dims=1)
        matrix = matrix.transpose(1, 2).reshape(n_filters * n_steps, -1)
        assert self.conv.bias is not None
        bias = self.conv.bias[:, None].expand(-1, n_steps).reshape(-1, 1)
        x = torch.baddbmm(bias, matrix.expand(x.shape[0], -1, -1), x)
        # The statistics span every channel, patch and step of the window.
        return gelu(self.norm(x.view(x.shape[0], n_filters, -1))).view(x.shape)


class WaveformEmbedding(nn.Sequential):
    """Three convolutions over the samples of each patch: (B, S, C, 40) to (B, S, C, E)."""

    def __init__(self, width: int) -> None:
        n_filters = width // 4
        super().__init__(
            PatchConvolution(1, n_filters, n_steps=PATCH_SAMPLES, kernel=19, stride=10),
            PatchConvolution(n_filters, n_filters, n_steps=4, kernel=3, stride=1),
            PatchConvolution(n_filters, n_filters, n_steps=4, kernel=3, stride=1),
        )

    def forward(self, patches: Tensor) -> Tensor:
        x = super().forward(patches.flatten(1, 2).mT)
        # Moving whole rows, then a plain transpose, is far faster than one copy that does both.
        step_major = x.unflatten(1, (-1, 4)).permute(2, 1, 0, 3).reshape(x.shape[1], -1)
        return step_major.T.contiguous().view(*patches.shape[:3], -1)


class SpectrumEmbedding(nn.Module):
    """An MLP on each patch's magnitudes and phases: (B, S, C, 40) to (B, S, C, E)."""

    fourier: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = MLP(2 * N_BINS, 8 * N_BINS, width)
        # It takes a patch's first sample, and how far each other one is from that. So a flat patch
        # gives exact zeros, not rounding errors with random phases.
        basis = np.fft.rfft(np.eye(PATCH_SAMPLES))
        basis[0] = PATCH_SAMPLES * (np.arange(N_BINS) == 0)
        fourier = torch.from_numpy(np.stack([basis.real, basis.imag])).float()
        self.register_buffer("fourier", fourier, persistent=False)

    def forward(self, patches: Tensor) -> Tensor:
        # The phase jumps at ±π, so this part stays in float32 at any precision.
        with in_float32(patches):
            samples = patches.flatten(0, 2)
            is_later = (torch.arange(PATCH_SAMPLES, device=samples.device) > 0).float()
            steps = samples.addcmul(samples[:, :1], is_later, value=-1)
            real, imaginary = ((steps @ part).add_(0.0) for part in self.fourier)  # −0 + 0 is +0
            # A z-scored window of one patch sums to a rounding error, whose sign would set a phase.
            real[:, 0] += ABOVE_ROUNDING * (1 // patches.shape[1])
            if real.requires_grad:  # at 0, neither magnitude nor phase has a slope
                is_zero = (real == 0) & (imaginary == 0)
                real, imaginary = real.masked_fill(is_zero, 1e-15), imaginary * ~is_zero
            features = torch.cat([real.hypot(imaginary), imaginary.atan2(real)], 1)
        return self.mlp(features).unflatten(0, patches.shape[:3])


class LocationEmbedding(nn.Module):
    """An MLP on sines of the positions, scaled to the unit cube: (B, C, 3) to (B, C, E)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.mlp = MLP(width, 2 * width, width, normed=True)

    def forward(self, positions: Tensor) -> Tensor:
        # Octaves reach 2^20: any other rounding of these lines gives other sines.
        low, high = positions.aminmax(dim=1, keepdim=True)
        scaled = (positions - low) / (high - low + 1e-8)
        if self.training:
            scaled = scaled + POSITION_JITTER * normal_like(scaled)
        octaves = 2 ** torch.arange(self.width // 6, device=positions.device)
        angles = scaled[:, :, None, :] * octaves[:, None]
        waves = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(2)
        with in_float32(positions):
            return self.mlp(F.pad(waves, (0, self.width - waves.shape[-1])))
