"""Two simple kinds of features that a foundation model should beat."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import welch

from ..datasets.windowset import WindowSet
from ..model.config import SFREQ
from ..model.cpu import map_on_cores

BANDS = ((1, 4), (4, 8), (8, 13), (13, 30), (30, 45))
N_BINS = 4
_BATCH_SAMPLES = 2**20


def band_power(signals: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the log power of (windows, channels, samples) in five bands; NaN if flat."""
    length = min(SFREQ, signals.shape[-1])
    freqs, power = welch(signals, SFREQ, nperseg=length, nfft=SFREQ, detrend=False)
    bands = np.stack([power[..., (freqs >= a) & (freqs < b)].mean(-1) for a, b in BANDS], -1)
    return np.log(bands + 1e-12) + 2 * np.log(np.where(scales > 0, scales, np.nan))[..., None]


def binned_waveform(signals: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the means of four time segments of each z-scored channel."""
    return signals.reshape(*signals.shape[:2], N_BINS, -1).mean(-1)


BASELINES = {"band power": band_power, "binned waveform": binned_waveform}


def baseline_features(
    windows: WindowSet, electrodes: Sequence[Sequence[str]]
) -> dict[str, np.ndarray]:
    """Return each baseline's (windows, features), with NaN for electrodes that a cap lacks."""
    everyone = {name: None for names in electrodes for name in names}
    columns = {name: column for column, name in enumerate(everyone)}
    batches = []
    for some in np.split(np.arange(len(windows)), np.flatnonzero(np.diff(windows.owners)) + 1):
        size = max(
            1, _BATCH_SAMPLES // len(electrodes[windows.owners[some[0]]]) // windows.n_samples
        )
        batches += np.split(some, range(size, len(some), size))

    def compute(indices: np.ndarray) -> dict[str, np.ndarray]:
        store = windows.stores[windows.owners[indices[0]]]
        records = [store.read(row)[1] for row in windows.rows[indices].tolist()]
        signals, scales = (
            np.array([r[k] for r in records], np.float32) for k in ("signals", "scales")
        )
        return {name: baseline(signals, scales) for name, baseline in BASELINES.items()}

    features: dict[str, np.ndarray] = {}
    for indices, found in zip(batches, map_on_cores(compute, batches), strict=True):
        own = [columns[name] for name in electrodes[windows.owners[indices[0]]]]
        for name, values in found.items():
            if name not in features:
                features[name] = np.full(
                    (len(windows), len(columns), values.shape[-1]), np.nan, "f4"
                )
            features[name][indices[:, None], own] = values
    return {name: table.reshape(len(windows), -1) for name, table in features.items()}
