"""Noise that stands in for samples to come, so that their windows can be planned and tried."""

import mne
import numpy as np
from scipy import fft

from ..model.config import SFREQ
from .base import check_length

N_EXAMPLES = 9


def noise(info: mne.Info, seconds: float, tmin: float = 0, size: float = 1e-5) -> mne.EpochsArray:
    """Return epochs with the spectrum of EEG, within the band that ``info`` states."""
    check_length(round(seconds * SFREQ), 1)
    sfreq, n_samples = info["sfreq"], round(seconds * info["sfreq"])
    length = max(n_samples, round(4 * sfreq))
    frequencies = fft.rfftfreq(length, 1 / sfreq)
    gains = (frequencies >= info["highpass"]) * (frequencies <= info["lowpass"]) / (frequencies + 5)
    shape = N_EXAMPLES, info["nchan"], length
    white = np.random.default_rng(0).standard_normal(shape, np.float32)
    data = fft.irfft(fft.rfft(white) * gains, length)[..., :n_samples]
    tmin = round(tmin * sfreq) / sfreq  # MNE miscounts the times from half a sample
    return mne.EpochsArray(data * size / data.std(), info, tmin=tmin, proj=False, verbose="error")
