"""Giving a window one channel, one stretch of time or one band of another window.

Zeros or noise in their place would make a window that the decoder has never seen the like of. Real
EEG does not, as long as the seams do not show.
"""

import numpy as np
from scipy import fft

from ...model.config import SFREQ

FADE = 0.25  # of a time segment


class Swaps:
    """The swaps among (channels, samples) windows like these examples.

    They are numbered through the channels, then the segments between the ``edges`` in samples,
    then the bands between the ``frequencies``.
    """

    def __init__(self, examples: np.ndarray, edges: np.ndarray, frequencies: np.ndarray) -> None:
        self._n_channels, n_samples = examples.shape[1:]
        band = np.digitize(np.arange(n_samples) * SFREQ / (2 * n_samples), frequencies)
        self._bins = band == np.arange(len(frequencies) + 1)[:, None]
        # What each channel shares with the others goes with it, or they would no longer agree.
        sizes = np.linalg.norm(examples, axis=(1, 2), keepdims=True)
        spectra = fft.dct(examples / np.where(sizes > 0, sizes, 1), norm="ortho")
        each = (spectra[..., bins] for bins in self._bins)
        products = np.array([np.tensordot(x, x, ((0, 2), (0, 2))) for x in each])
        powers = products.diagonal(axis1=1, axis2=2)[:, None]
        self._patterns = products / np.where(powers > 0, powers, 1)
        offsets = (np.arange(n_samples) + 0.5 - edges[1:-1, None]) / (FADE * edges[1])
        passed = [np.ones(n_samples), *np.clip(offsets + 0.5, 0, 1), np.zeros(n_samples)]
        self._shares = -np.diff(passed, axis=0).astype(np.float32)

    def __len__(self) -> int:
        return self._n_channels + len(self._shares) + len(self._bins) - 2

    def differences(self, host: np.ndarray, donor: np.ndarray) -> np.ndarray:
        """Return the (bands, channels, samples) that add up to the donor less the host."""
        return fft.idct(fft.dct(donor - host) * self._bins[:, None])

    def apply(self, number: int, host: np.ndarray, differences: np.ndarray) -> np.ndarray:
        """Return the host with one part from the donor."""
        if number < self._n_channels:
            return host + np.einsum(
                "bc,bt->ct", self._patterns[..., number], differences[:, number]
            )
        if (segment := number - self._n_channels) < len(self._shares):
            share = self._shares[segment]  # their roots keep the power where both are heard
            return host * np.sqrt(1 - share) + (host + differences.sum(0)) * np.sqrt(share)
        return host + differences[1 + segment - len(self._shares)]
