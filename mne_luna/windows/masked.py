"""Epochs with hidden samples, which are wiped first so that no filter, mean or scale sees them."""

import math
from dataclasses import replace

import mne
import numpy as np
from scipy import sparse

from ..model.config import PATCH_SAMPLES, PATCH_SECONDS, SFREQ
from .base import is_finite
from .batch import Batch
from .epochs import EpochWindows
from .windowing import Windowing

_LOBES = 4


def patch_of_samples(n_times: int, sfreq: float) -> np.ndarray:
    """Return the patch that each sample of a window lies in."""
    return (np.arange(n_times) / sfreq / PATCH_SECONDS + 1e-9).astype(int)


class MaskedWindows(EpochWindows):
    """The model loses each patch that touches the (epochs, placed channels, samples) ``hidden``."""

    def __init__(self, epochs: mne.BaseEpochs, options: Windowing, hidden: np.ndarray) -> None:
        super().__init__(epochs, replace(options, window=hidden.shape[-1] / epochs.info["sfreq"]))
        patches, positions = patch_of_samples(hidden.shape[-1], self.sfreq), self.channels.positions
        self._hidden, self._starts = hidden, np.flatnonzero(np.diff(patches, prepend=-1))
        self.n_patches = len(self._starts)  # the last one may reach past the end
        self.n_recorded = self.n_samples
        self._levels = np.zeros(hidden.shape[:2])
        self._to_own_rate = _resampler(self.n_samples, len(patches), self.sfreq)
        distances = np.linalg.norm(positions[:, None] - positions, axis=-1)
        self._nearness = (distances.astype(float) + 5e-3) ** -4

    def prepare(self, block: np.ndarray) -> Batch:
        """Z-score by the visible patches alone."""
        mask = np.logical_or.reduceat(self._hidden[block], self._starts, axis=-1)
        if mask.all((1, 2)).any():
            raise ValueError(
                "Everything in a window is hidden, so there is nothing to predict from. Hide "
                "less, or pass a longer window=."
            )
        batch, seen = super().prepare(block), ~mask[..., None]
        patches = batch.signals.reshape(*mask.shape, PATCH_SAMPLES)
        counts = np.maximum(2, PATCH_SAMPLES * seen.sum((2, 3), keepdims=True)).astype(np.float32)
        patches -= (patches * seen).sum((2, 3), keepdims=True) / counts
        spread = np.sqrt(np.square(patches * seen).sum((2, 3), keepdims=True) / (counts - 1))
        patches /= np.where(spread > 0, spread, 1)
        # GroupNorm reads hidden patches too. Copies of visible ones keep its statistics usual.
        for window, where in zip(patches, mask, strict=True):
            visible = window[~where]
            window[where] = visible[np.linspace(0, len(visible) - 1, where.sum()).astype(int)]
        scales = batch.scales * spread[..., 0, 0]
        scales = np.where(mask.all(-1), self._borrowed(scales, scales > 0), scales)
        return replace(batch, scales=scales.astype(np.float32)).masked(mask)

    def restored(self, rows: np.ndarray, signals: np.ndarray) -> np.ndarray:
        """Bring prepared signals back to the recording's own rate and level."""
        levels = self._borrowed(self._levels[rows], ~self._hidden[rows].all(-1))
        own = signals.reshape(-1, self.n_samples) @ self._to_own_rate
        return own.reshape(*levels.shape, -1) + levels[..., None]

    def _read(self, block: np.ndarray) -> np.ndarray:
        hidden = self._hidden[block]
        data = np.where(hidden, 0, super()._read(block))
        if is_finite(data) is not None:
            raise ValueError(
                "Samples that are not hidden hold NaN or infinity. Hide them with span= or "
                "channels=, or add their channels to info['bads']."
            )
        self._levels[block] = data.sum(-1) / np.maximum(1, (~hidden).sum(-1))
        return np.where(hidden, self._levels[block, :, None], data)

    def _borrowed(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Give (windows, channels) values that are not known those of the nearest channels."""
        weights = known @ self._nearness
        around = np.where(known, values, 0) @ self._nearness / np.where(weights > 0, weights, 1)
        return np.where(known, values, around)


def _resampler(n_in: int, n_out: int, sfreq: float) -> sparse.csr_array:
    """Return the (in, out) Lanczos weights from the model's rate to ``sfreq``."""
    places, width = np.arange(n_out) * SFREQ / sfreq, max(1.0, SFREQ / sfreq)
    reach = math.ceil(_LOBES * width)
    taps = places.astype(int)[:, None] + np.arange(1 - reach, reach + 1)
    lags = (taps - places[:, None]) / width
    weights = np.sinc(lags) * np.sinc(lags / _LOBES) * (np.abs(lags) < _LOBES)
    weights /= weights.sum(1, keepdims=True)
    cells = taps.clip(0, n_in - 1).ravel(), np.arange(n_out).repeat(2 * reach)
    return sparse.csr_array((weights.ravel(), cells), shape=(n_in, n_out))
