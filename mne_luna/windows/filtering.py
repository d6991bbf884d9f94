"""Band-pass, notch and resampling to 256 Hz, in one pass through the frequency domain."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

import mne
import numpy as np
from scipy import fft, signal

from ..model.config import SFREQ
from .passband import Band

MIN_SFREQ = 20.0
_CACHED_SAMPLES = 2**19  # rows are transformed in groups that stay in the cache

Transform = Callable[[np.ndarray, int, np.ndarray, int], np.ndarray]


def through_spectrum(x: np.ndarray, size: int, response: np.ndarray, n_out: int) -> np.ndarray:
    """Pad rows to ``size``, weigh their lowest bins, and resample that span to ``n_out``."""
    return fft.irfft(_weighted(x, size, response), n_out, norm="forward")


class Filter:
    """MNE's default zero-phase FIR filters for one sampling rate, and an exact resampler."""

    def __init__(
        self, sfreq: float, line_freq: float | None, edges: Band, *, continuous: bool
    ) -> None:
        if sfreq < MIN_SFREQ:
            raise ValueError(
                f"The sampling rate is {sfreq:g} Hz, too low for EEG; the limit is "
                f"{MIN_SFREQ:g} Hz. Use the recording at its original rate."
            )
        self.sfreq, self.line_freq, self.continuous = sfreq, line_freq, continuous
        self.highpass, self.lowpass = edges.low or None, edges.high
        mains = [float(line_freq)] if line_freq else [50.0, 60.0]
        self.notches = [f for f in mains if _notch_band(f)[1] + 0.5 < sfreq / 2]
        self.kernel = self._design(self.highpass, self.lowpass)
        self.band_seconds = len(self.kernel) / sfreq
        if self.notches:
            lows, highs = zip(*map(_notch_band, self.notches), strict=True)
            notch = self._design(highs, lows, l_trans_bandwidth=0.5, h_trans_bandwidth=0.5)
            self.kernel = signal.fftconvolve(self.kernel, notch)
        self.margin = len(self.kernel) // 2 + 1  # how far the filter reaches, in samples
        self._ratio = Fraction(sfreq) / SFREQ
        # Whether some fast FFT length holds a whole number of samples at both rates.
        period = self._ratio.numerator
        self._in_step = period <= 4 * sfreq and fft.next_fast_len(period) == period

    def __call__(
        self, data: np.ndarray, start: float, n_out: int, transform: Transform = through_spectrum
    ) -> np.ndarray:
        """Return ``n_out`` float32 samples of each row, from input sample ``start`` on.

        Where the filter reaches past the ends of ``data``, they are extended by reflection.
        """
        kept, pad, size = self.extent(data.shape[1], start, n_out)
        data, response = data[:, kept], _response(self, size, start - kept.start + pad[0])

        out = np.empty((len(data), n_out), np.float32)
        n_rows = max(8, _CACHED_SAMPLES // size // 8 * 8)
        for row in range(0, len(data), n_rows):
            rows = data[row : row + n_rows]
            # The offset goes first, in float64: it may be 10,000 times the signal.
            x = np.empty(rows.shape, np.float32)
            np.subtract(rows, rows.mean(1, keepdims=True), out=x, casting="same_kind")
            if not self.continuous:
                x = np.pad(x - self._mains(x), ((0, 0), pad), "reflect", reflect_type="odd")
            elif any(pad):
                x = _mirror_along_drift(x, pad, self.margin)
            if self._in_step:
                found = transform(x, size, response, int(size / self._ratio))[:, :n_out]
            else:
                found = self._at_odd_rate(_weighted(x, size, response), size, n_out)
            out[row : row + n_rows] = found
        return out

    def extent(self, n_in: int, start: float, n_out: int) -> tuple[slice, tuple[int, int], int]:
        """Return the samples that are read, those added at each end, and the length of the FFT."""
        first = math.floor(start) - self.margin
        last = math.ceil(start + n_out * self.sfreq / SFREQ) + self.margin
        pad = max(0, -first), max(0, last - n_in)
        if not self.continuous:  # more copies of an epoch would add nothing
            pad = min(pad[0], n_in), min(pad[1], n_in)
        kept = slice(max(0, first), min(last, n_in))
        return kept, pad, self._fft_size(kept.stop - kept.start + sum(pad))

    def taps(self, size: int, moment: float) -> np.ndarray:
        """Return the weight of each of ``size`` samples in the output at a moment among them."""
        return fft.irfft(_response(self, size, moment).conj(), size, norm="forward")

    def hum(self, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the waves of the mains, and the rows that give their amounts in an epoch."""
        return _mains_basis(n_samples, self.sfreq, tuple(self.notches))

    def _design(self, l_freq: object, h_freq: object, **options: float) -> np.ndarray:
        return mne.filter.create_filter(None, self.sfreq, l_freq, h_freq, verbose=False, **options)

    def _fft_size(self, n_samples: int) -> int:
        period = self._ratio.numerator if self._in_step else 1
        return period * fft.next_fast_len(-(-n_samples // period), real=True)

    def _at_odd_rate(self, spectrum: np.ndarray, size: int, n_out: int) -> np.ndarray:
        # The chirp-z transform sums the spectrum at any spacing, so odd rates do not drift.
        spectrum[:, 1:] *= 2
        return _chirp(spectrum.shape[1], n_out, self.sfreq / SFREQ / size)(spectrum).real

    def _mains(self, x: np.ndarray) -> np.ndarray:
        """Fit the hum, which the notch alone would leave near the ends of an epoch."""
        waves, analysis = self.hum(x.shape[1])
        # einsum, because numpy's matrix product would start threads of its own
        return np.einsum("rk,kn->rn", np.einsum("rn,kn->rk", x, analysis), waves)


@lru_cache(maxsize=16)
def get_filter(sfreq: float, line_freq: float | None, edges: Band, *, continuous: bool) -> Filter:
    """Return a filter, designed only once."""
    return Filter(sfreq, line_freq, edges, continuous=continuous)


def _weighted(x: np.ndarray, size: int, response: np.ndarray) -> np.ndarray:
    spectrum = fft.rfft(x, size)[:, : len(response)]
    spectrum *= response
    return spectrum


def _mirror_along_drift(x: np.ndarray, pad: tuple[int, int], reach: int) -> np.ndarray:
    """Extend rows by their mirror images, tilted to carry on the drift at each end.

    MNE turns a signal about its last sample. The high-pass takes that sample's noise for a step,
    which distorts the nearest window by 10 to 20 %.
    """
    n_samples, half = x.shape[1], min(x.shape[1], reach) // 2
    padded = np.pad(x, ((0, 0), pad), "reflect")
    # How much further out each added sample lies than the one that it copies
    places = np.arange(-pad[0], n_samples + pad[1])
    moved = (places - np.pad(np.arange(n_samples), pad, "reflect")).astype(np.float32)
    ends = (slice(pad[0]), x[:, : 2 * half]), (slice(pad[0] + n_samples, None), x[:, -2 * half :])
    for added, near in ends:
        slope = (near[:, half:].mean(1) - near[:, :half].mean(1)) / half
        padded[:, added] += slope[:, None] * moved[added]
    return padded


def _notch_band(frequency: float) -> tuple[float, float]:
    """Return the edges of MNE's ``notch_filter``, at a width of a 200th of the frequency."""
    half_width = frequency / 400 + 0.5
    return frequency - half_width, frequency + half_width


@lru_cache(maxsize=32)
def _response(design: Filter, size: int, shift: float) -> np.ndarray:
    """Return the gain of each bin below 128 Hz, with sample ``shift`` moved to the start."""
    lags = np.arange(len(design.kernel)) - len(design.kernel) // 2
    gains = fft.rfft(np.bincount(lags % size, design.kernel, size)).real
    bins = np.arange(math.ceil(size / 2 * min(1, SFREQ / design.sfreq)))
    return (gains[bins] / size * np.exp(2j * np.pi * bins * shift / size)).astype(np.complex64)


@lru_cache(maxsize=4)
def _chirp(n_bins: int, n_out: int, cycles_per_step: float) -> signal.ZoomFFT:
    return signal.ZoomFFT(n_bins, [0, -cycles_per_step * n_out], n_out, fs=1)


@lru_cache(maxsize=8)
def _mains_basis(
    n_samples: int, sfreq: float, frequencies: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sines and cosines, and the rows that give their amounts beside a trend."""
    times = np.arange(n_samples) / sfreq
    phases = 2 * np.pi * np.outer(frequencies, times)
    waves = np.concatenate([np.sin(phases), np.cos(phases)])
    analysis = np.linalg.pinv(np.vstack([waves, times, np.ones(n_samples)]).T)[: len(waves)]
    return waves.astype(np.float32), analysis.astype(np.float32)
