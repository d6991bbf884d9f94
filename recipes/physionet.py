"""The two PhysioNet sets whose held-out subjects "mini" is tested on."""

from pathlib import Path

import mne

# These never reach pretraining, nor the choice of its settings.
HELD_OUT = {"imagery": range(13, 19), "arithmetic": range(12, 16)}


def imagery_files(data, subject):
    """Return a subject's runs of EEG Motor Movement/Imagery, by number."""
    paths = sorted(Path(data).glob(f"mne_data/**/S{subject:03}R*.edf"))
    return {int(path.stem[-2:]): path for path in paths}


def arithmetic_files(data, subject):
    """Return a subject's two recordings of EEG During Mental Arithmetic Tasks."""
    stem = Path(data) / "eegmat" / f"Subject{subject:02}"
    return {"rest": Path(f"{stem}_1.edf"), "arithmetic": Path(f"{stem}_2.edf")}


def read(path, preload=False):
    """Return a recording with its mains frequency."""
    raw = mne.io.read_raw_edf(path, preload=preload, verbose="error")
    raw.info["line_freq"] = 50 if path.parent.name == "eegmat" else 60
    return raw
