from functools import cache
from pathlib import Path

import mne
import numpy as np
import pytest
import torch

from mne_luna.windows.batch import Batch
from mne_luna.windows.windowing import Windowing

CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=CUDA)]
TEN_TWENTY = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2".split()  # noqa: SIM905


def golden(case, field):
    with np.load(Path(__file__).parent / "parity" / "golden.npz") as file:
        return file[f"{case}/{field}"]


def relative_error(actual, expected, axis=None):
    actual, expected = (
        x.detach().cpu().double().numpy() if torch.is_tensor(x) else np.asarray(x)
        for x in (actual, expected)
    )
    assert actual.shape == expected.shape
    norm = np.linalg.norm
    return norm(actual - expected, axis=axis) / norm(expected, axis=axis)


def assert_same_rows(actual, expected):
    """Allow for the phase jumping at ±π, which can move one token by a percent."""
    errors = relative_error(actual, expected, axis=-1)
    assert np.median(errors) < 1e-4
    assert errors.max() < 1e-2


def simulate(names=TEN_TWENTY[:6], seconds=30.0, sfreq=250.0, seed=0, **raw_options):
    """Return a Raw of white noise, a random walk and mains hum, some 20 µV strong."""
    rng = np.random.default_rng(seed)
    shape = len(names), round(seconds * sfreq)
    walk = rng.standard_normal(shape).cumsum(1) / np.sqrt(sfreq)
    phases = rng.uniform(0, 2 * np.pi, (len(names), 1))
    hum = np.sin(2 * np.pi * 50 * np.arange(shape[1]) / sfreq + phases)
    data = 1e-5 * (rng.standard_normal(shape) + walk + hum)
    info = mne.create_info(list(names), sfreq, "eeg")
    return mne.io.RawArray(data, info, verbose=False, **raw_options)


standard_montage = cache(mne.channels.make_standard_montage)


def template(names, montage="colin27_1005"):
    """Return the head-frame positions that MNE gives these names."""
    info = mne.create_info(list(names), 100.0, "eeg")
    info.set_montage(standard_montage(montage), match_case=False)
    return np.array([ch["loc"][:3] for ch in info["chs"]])


def prepared(inst, **options):
    """Return the onsets and the signals that the model would be given."""
    windows = Windowing(**options).open(inst)
    batch = Batch.joined(list(windows.batches()))
    return windows.onsets[batch.rows], batch.signals


def zscore(x):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, ddof=1, keepdims=True)


def epochs_of(raw, seconds=2.0, **options):
    events = mne.make_fixed_length_events(raw, duration=seconds)
    events[::2, 2] = 2
    options = {
        "tmin": 0,
        "tmax": seconds - 1 / raw.info["sfreq"],
        "preload": True,
    } | options
    return mne.Epochs(raw, events, {"odd": 1, "even": 2}, baseline=None, **options)
