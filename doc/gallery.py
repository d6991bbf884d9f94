"""What the gallery's scripts need in order to run unattended."""

import tempfile
import warnings
from pathlib import Path

import mne
import numpy as np

_scratch = tempfile.TemporaryDirectory()


def reset(gallery_conf, fname):
    """Keep MNE's progress lines out of the pages, and let no warning pass."""
    mne.set_log_level("warning")
    mne.viz.set_browser_backend("matplotlib")
    warnings.simplefilter("error", RuntimeWarning)


def arguments(gallery_conf, script_vars):
    """Return the command line of the examples that take one."""
    folder, name = Path(_scratch.name), Path(script_vars["src_file"]).stem
    if name == "tuab":
        corpus = _simulated_tuab(folder / "edf")
        return [str(corpus), str(folder / "run"), "--model", "mini", "--max-passes", "2"]
    return ["--folder", str(folder)] if name == "embed_recording" else []


def _simulated_tuab(corpus):
    electrodes = "FP1 FP2 F3 F4 C3 C4 P3 P4 O1 O2 F7 F8 T3 T4 T5 T6 A1 A2 CZ"
    info = mne.create_info([f"EEG {name}-REF" for name in electrodes.split()], 250, "eeg")
    for number in range(20):
        side, label = ("train", "eval")[number >= 10], ("normal", "abnormal")[number % 2]
        path = corpus / side / label / "01_tcp_ar" / f"noise{number}_s001_t000.edf"
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = 1e-5 * np.random.default_rng(number).standard_normal((info["nchan"], 7500))
        mne.io.RawArray(noise, info).export(path)
    return corpus
