"""Each channel's profile over a whole window: its spectra, and its coupling with the others.

A patch is too short to tell 10 Hz from 11 Hz, and the z-score erases which channels are large.
Profiles have both. They are relative to the window's own power, so its unit does not matter.
Stored weights rely on these very values.
"""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from .config import SFREQ
from .layers import in_float32

# The centres of triangular bands, in Hz. They end below the low-pass filters of usual amplifiers.
FINE = tuple(range(1, 43))
COARSE = 1, 2, 3, 4.5, 6, 7.5, 9, 10.5, 12, 14, 17, 20, 24, 29, 35, 42
BROAD = 2, 6, 10, 20, 36
N_HARMONICS = 8
# The spectra under the average reference, as recorded and under a local one; then the coupling
N_VALUES = len(FINE) + 2 * len(COARSE) + len(BROAD) * N_HARMONICS

FLOOR = 1e-3  # of the window's power; what a filter leaves of a band says nothing
NEIGHBOURHOOD = 0.03  # in metres
HEAD_CENTRE, HEAD_RADIUS = (0.0, 0.01, 0.05), 0.08
MAX_PRODUCT = 12 * SFREQ  # the most samples that a graph transforms by a matrix product


def harmonics(positions: Tensor) -> Tensor:
    """Return the broadest patterns over a head, at (..., 3) positions."""
    x, y, z = ((positions - positions.new_tensor(HEAD_CENTRE)) / HEAD_RADIUS).unbind(-1)
    return torch.stack([torch.ones_like(x), x, y, z, x * x - y * y, x * y, x * z, y * z], -1)


def profiles(signals: Tensor, positions: Tensor, scales: Tensor) -> Tensor:
    """Return (B, C, N_VALUES) for z-scored signals and their (B, C) scales; 0 if flat."""
    with in_float32(signals):
        is_live, sizes = scales > 0, relative(scales).clamp(max=100)
        frequencies, own = _spectra(signals)
        own = own * sizes[..., None]
        fine, coarse, broad = (_bands(frequencies, c) for c in (FINE, COARSE, BROAD))

        # One channel with a huge artifact must not become the reference of all.
        trusted = F.normalize(is_live / (sizes / 3).clamp(min=1).square(), 1)
        average = trusted[:, None] @ own * (is_live.sum(1) > 1)[:, None, None]
        referenced, local = own - average, own - _neighbours(positions, trusted) @ own
        spectra = referenced.square() @ fine, own.square() @ coarse, local.square() @ coarse
        tilts = [own.new_tensor(centres) / 10 for centres in (FINE, COARSE, COARSE)]
        middle = spectra[0][..., 3:20], spectra[1][..., 3:12], spectra[2][..., 3:12]  # 4–20 Hz
        levels = [_typical(some.mean(-1) + 1e-9, is_live)[..., None] for some in middle]
        # Of equal channels, a new reference leaves only rounding errors.
        levels = [level + FLOOR * levels[1] for level in levels]
        # How far the local reference lowers the power is itself a measure of coupling.
        levels[2] = (levels[1] * levels[2]).sqrt()
        parts = zip(spectra, tilts, levels, strict=True)
        logs = [(power * tilt / level + FLOOR).log() for power, tilt, level in parts]

        patterns = (harmonics(positions)[..., 1:] * trusted[..., None]).mT @ referenced
        patterns = torch.cat([average, patterns], 1)
        products = referenced @ (patterns[:, :, None] * broad.T).flatten(1, 2).mT
        norms = [(x.square() @ broad + FLOOR * levels[0]).sqrt() for x in (referenced, patterns)]
        coupling = products / (norms[0][:, :, None] * norms[1][:, None]).flatten(2)
        return torch.cat([*logs, 2 * coupling], -1) * is_live[..., None]


def relative(scales: Tensor) -> Tensor:
    """Divide (B, C) scales by the typical one of their window."""
    return scales / _typical(scales, scales > 0, spread=1)


def taper(like: Tensor, length: int, flat: float) -> Tensor:
    """Return a window with this share of ones between the halves of a Hann window."""
    from_middle = (2 * (_count(like, length) + 1) / (length + 1) - 1).abs()
    return (torch.pi / 2 * ((from_middle - flat) / (1 - flat)).clamp(min=0)).cos().square()


def _spectra(signals: Tensor) -> tuple[Tensor, Tensor]:
    """Return frequencies, and the real and then the imaginary parts of the signals at those."""
    n_samples = signals.shape[-1]
    n_fft = cast("int", torch.sym_max(n_samples, 2 * SFREQ))
    n_kept = (FINE[-1] + 2) * n_fft // SFREQ
    window = taper(signals, n_samples, flat=0.7)
    tapered, bins = signals * (window / window.norm()), _count(signals, n_kept)
    # ONNX Runtime's FFT takes far longer than a product. Only a stream's graph has a free length.
    is_for_onnx = torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()
    if is_for_onnx and not (isinstance(n_fft, int) and n_fft > MAX_PRODUCT):
        angles = (_count(signals, n_samples)[:, None] * bins % n_fft) * (-2 * torch.pi / n_fft)
        parts = tapered @ torch.cat([angles.cos(), angles.sin()], -1)
    else:
        found = torch.fft.rfft(F.pad(tapered, (0, n_fft - n_samples)))
        parts = torch.cat(torch.view_as_real(found)[..., :n_kept, :].unbind(-1), -1)
    return (bins * SFREQ / n_fft).repeat(2), parts


def _count(like: Tensor, n: int) -> Tensor:
    return torch.arange(n, dtype=like.dtype, device=like.device)


def _bands(frequencies: Tensor, centres: tuple[float, ...]) -> Tensor:
    """Return the (frequencies, bands) weights of means, each reaching to the next centres."""
    edges = frequencies.new_tensor([0, *centres, 2 * centres[-1] - centres[-2]])
    ramps = (frequencies[:, None] - edges[:-1]) / edges.diff()
    weights = torch.minimum(ramps[:, :-1], 1 - ramps[:, 1:]).clamp(min=0)
    return weights / weights.sum(0)


def _neighbours(positions: Tensor, trusted: Tensor) -> Tensor:
    """Return the (B, C, C) weights of the other channels in each one's local reference."""
    distances = (positions[:, :, None] - positions[:, None]).norm(dim=-1)
    others = 1 - torch.eye(positions.shape[1]).to(positions)
    weights = (-distances / NEIGHBOURHOOD).exp() * others * trusted[:, None]
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-20)


def _typical(values: Tensor, is_live: Tensor, spread: float = 2) -> Tensor:
    """Return a (B, 1) geometric mean of (B, C) values, in which those like many others count.

    A loose or dead electrode hardly moves it. Unlike a median, it has no jumps.
    """
    logs = values.where(is_live, 1).log()
    likeness = (-((logs[:, None] - logs[..., None]) / spread).square() / 2).exp()
    weights = F.normalize(((likeness * is_live[:, None]).sum(-1) * is_live) ** 4, 1)
    return (weights * logs).sum(1, keepdim=True).exp()
