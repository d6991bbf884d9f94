"""Epochs that stand in for those to come, so that windows can be planned and a graph be tried."""

from typing import Any

import mne
import numpy as np
from scipy import fft

from ..channels import plan_channels
from ..model.config import SFREQ
from ..windows import Instance, Windowing
from ..windows.base import check_length
from ..windows.passband import held_band

N_EXAMPLES = 9


def described(source: mne.Info | Instance, options: Windowing, highpass: float | None) -> mne.Info:
    """Return the description of the samples to come, with the band that their EEG has."""
    info = source if isinstance(source, mne.Info) else source.info
    low, high = info["highpass"], info["lowpass"]
    if source is not info:
        used = plan_channels(info, options.picks, options.montage, None)[1].inputs
        low, high = held_band(source, mne.pick_channels(info.ch_names, used))
    band = {"highpass": max(low, highpass or 0), "lowpass": min(high, info["sfreq"] / 2)}
    return mne.Info.from_json_dict(info.to_json_dict() | band)


def done_before(info: mne.Info) -> dict[str, Any]:
    """Return what the samples have had already, and a graph therefore does not do."""
    done = {
        "highpass": info["highpass"],
        "lowpass": info["lowpass"] * (info["lowpass"] < info["sfreq"] / 2),
        "reference": bool(info["custom_ref_applied"]),
        "projectors": [proj["desc"] for proj in info["projs"] if proj["active"]],
    }
    return {name: value for name, value in done.items() if value}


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
