"""Embed a recording, and say which channels were used.

Usage: python examples/embed_recording.py MODEL [RECORDING]

MODEL is a checkpoint's path, or "base" to download the released weights. RECORDING is any
file that MNE reads; without one, a minute of simulated EEG is used.
"""

import sys

import mne
import numpy as np

import mne_luna

if not 2 <= len(sys.argv) <= 3:
    sys.exit(__doc__)

if len(sys.argv) == 3:
    raw = mne.io.read_raw(sys.argv[2])
else:
    print("No recording was given: using simulated EEG.")
    info = mne.create_info(["Fp1", "Fp2", "C3", "Cz", "C4", "O1", "O2"], 250, "eeg")
    noise = np.random.default_rng(0).standard_normal((7, 60 * 250))
    raw = mne.io.RawArray(1e-5 * noise, info)

emb = mne_luna.embed(raw, model=sys.argv[1])
print(emb.channels)
print(emb)
