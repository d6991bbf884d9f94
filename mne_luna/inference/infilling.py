"""Filling in hidden samples of equally long pieces, from their visible samples alone.

Hidden samples are wiped before anything else, so that no filter, mean or scale can see them.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse

from ..inputs.decoder_rows import decoder_rows
from ..inputs.filtering import Filter
from ..inputs.windows import find_flat, is_finite
from ..model.config import PATCH_SAMPLES, PATCH_SECONDS, SFREQ
from ..model.luna import Luna
from ..model.passes import windows_per_pass
from .batching import map_batches

_LOBES = 4


def patch_of_samples(n_times: int, sfreq: float) -> np.ndarray:
    """Return the patch that each sample of a piece lies in."""
    return (np.arange(n_times) / sfreq / PATCH_SECONDS + 1e-9).astype(int)


class Infiller:
    """Runs the decoder on (pieces, channels, samples) of one cap, at the recording's own rate."""

    def __init__(
        self,
        network: Luna,
        positions: np.ndarray,
        bipolar: np.ndarray,
        design: Filter,
        device: torch.device,
    ) -> None:
        self._network, self._filter, self._device = network, design, device
        layout = positions, decoder_rows(positions, bipolar)
        self._positions, self._rows = (torch.tensor(x, device=device) for x in layout)
        distances = np.linalg.norm(positions[:, None] - positions, axis=-1)
        self._nearness = (distances.astype(float) + 5e-3) ** -4

    def fill(self, pieces: np.ndarray, hidden: np.ndarray) -> None:
        """Replace the hidden samples in place."""
        n_times, sfreq = pieces.shape[-1], self._filter.sfreq
        patches = patch_of_samples(n_times, sfreq)
        n_samples = (patches[-1] + 1) * PATCH_SAMPLES
        to_own_rate = _resampler(n_samples, n_times, sfreq)
        size = windows_per_pass(pieces.shape[1], n_samples, self._device)
        wanted = np.flatnonzero(hidden.any((1, 2)))

        def load(rows: np.ndarray) -> tuple[np.ndarray, ...]:
            return rows, *self._prepare(pieces[rows], hidden[rows], patches)

        def decode(signals: torch.Tensor, mask: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
            return self._network.reconstruct(signals, self._positions, mask, self._rows)[0] * scales

        batches = np.split(wanted, range(size, len(wanted), size)) if len(wanted) else []
        for rows, guess in map_batches(decode, batches, load, self._device, "float32"):
            some, where = pieces[rows], hidden[rows]
            guess = (guess.reshape(-1, n_samples) @ to_own_rate).reshape(some.shape)
            levels = self._borrowed(_visible_mean(some, where), ~where.all(-1))
            pieces[rows] = np.where(where, guess + levels[..., None], some)

    def _prepare(
        self, pieces: np.ndarray, hidden: np.ndarray, patches: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield the model's signals, its mask, and the scales that undo the z-score."""
        if is_finite(np.where(hidden, 0, pieces)) is not None:
            raise ValueError(
                "Samples that are not hidden hold NaN or infinity. Hide them with span= or "
                "channels=, or add their channels to info['bads']."
            )
        levels = _visible_mean(pieces, hidden)[..., None]
        wiped = np.where(hidden, levels, pieces)
        starts = np.flatnonzero(np.diff(patches, prepend=-1))
        mask = np.logical_or.reduceat(hidden, starts, axis=-1)
        if mask.all((1, 2)).any():
            raise ValueError(
                "Everything in a window is hidden, so there is nothing to go by. Hide less, or "
                "pass a longer window=."
            )
        n_samples = len(starts) * PATCH_SAMPLES
        short = math.ceil(n_samples / SFREQ * self._filter.sfreq) - pieces.shape[-1]
        padded = np.pad(wiped.reshape(-1, len(patches)), ((0, 0), (0, max(0, short))), "reflect")
        signals = self._filter(padded, 0, n_samples).reshape(*mask.shape, PATCH_SAMPLES)
        seen = ~mask[..., None]
        counts = np.maximum(2, PATCH_SAMPLES * seen.sum((2, 3), keepdims=True))
        signals = (signals - (signals * seen).sum((2, 3), keepdims=True) / counts) * seen
        scales = np.sqrt(np.square(signals).sum((2, 3)) / (counts[..., 0, 0] - 1))
        is_live = ~find_flat(wiped) & (scales > 0)
        signals *= np.divide(1, scales, out=np.zeros_like(scales), where=is_live)[..., None, None]
        # GroupNorm reads hidden patches too. Copies of visible ones keep its statistics usual.
        for window, where in zip(signals, mask, strict=True):
            visible = window[~where]
            window[where] = visible[np.linspace(0, len(visible) - 1, where.sum()).astype(int)]
        yield signals.reshape(*mask.shape[:2], -1).astype(np.float32)
        yield mask
        known = self._borrowed(scales, is_live)
        yield np.where(is_live | mask.all(-1), known, 0).astype(np.float32)[..., None]

    def _borrowed(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Give (pieces, channels) values that are not known those of the nearest channels."""
        weights = known @ self._nearness
        around = np.where(known, values, 0) @ self._nearness / np.where(weights > 0, weights, 1)
        return np.where(known, values, around)


def _visible_mean(pieces: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    return np.where(hidden, 0, pieces).sum(-1) / np.maximum(1, (~hidden).sum(-1))


def _resampler(n_in: int, n_out: int, sfreq: float) -> sparse.csr_array:
    """Return the (in, out) Lanczos weights from the model's rate to ``sfreq``."""
    places, width = np.arange(n_out) * SFREQ / sfreq, max(1.0, SFREQ / sfreq)
    reach = math.ceil(_LOBES * width)
    taps = places.astype(int)[:, None] + np.arange(1 - reach, reach + 1)
    lags = (taps - places[:, None]) / width
    weights = np.sinc(lags) * np.sinc(lags / _LOBES) * (np.abs(lags) < _LOBES)
    weights /= weights.sum(1, keepdims=True)
    places = taps.clip(0, n_in - 1).ravel(), np.arange(n_out).repeat(2 * reach)  # type: ignore[assignment]
    return sparse.csr_array((weights.ravel(), places), shape=(n_in, n_out))
