"""
Embed one recording
===================

Draw a recording's channels and its embeddings along time, and save the figure::

    python embed_recording.py night.edf --model base

Without a recording, EEG is simulated in which the eyes close for a minute.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import mne
import numpy as np

import mne_luna


def simulate():
    """Return three minutes of 1/f noise, with posterior alpha in the second."""
    names = ["Fp1", "Fp2", "F3", "F4", "C3", "Cz", "C4", "P3", "Pz", "P4", "O1", "O2"]
    times = np.arange(180 * 250) / 250
    noise = np.random.default_rng(0).standard_normal((len(names), len(times)))
    data = np.fft.irfft(np.fft.rfft(noise) / np.sqrt(1 + np.fft.rfftfreq(len(times), 1 / 250)))
    data[-5:] += 0.4 * np.sin(2 * np.pi * 10 * times) * (times // 60 == 1)
    raw = mne.io.RawArray(1e-4 * data, mne.create_info(names, 250, "eeg"))
    return raw.set_annotations(mne.Annotations(60, 60, "eyes closed"))


parser = argparse.ArgumentParser(description="Embed a recording, and draw the result.")
parser.add_argument("recording", nargs="?", help="any file that MNE reads")
parser.add_argument("--model", default="mini", help="mini, base, large, huge or a checkpoint")
parser.add_argument("--folder", type=Path, default=".", help="where to save embeddings.png")
args = parser.parse_args()

raw = mne.io.read_raw(args.recording) if args.recording else simulate()
emb = mne_luna.embed(raw, model=args.model)
print(emb)

figure, (head, course) = plt.subplots(
    1, 2, figsize=(11, 4.5), width_ratios=[2, 3], layout="constrained"
)
emb.channels.plot(axes=head, show=False)
emb.plot_over_time(axes=course, show=False)
course.set_title(Path(args.recording or "Simulated EEG").name, parse_math=False)

target, number = args.folder / "embeddings.png", 1
while target.exists():
    number += 1
    target = args.folder / f"embeddings-{number}.png"
figure.savefig(target, dpi=120)
print(f"Saved {target.name}")
