"""Embed a recording, and draw its channels and its embeddings along time.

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
    return mne.io.RawArray(1e-4 * data, mne.create_info(names, 250, "eeg"))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recording", nargs="?", help="any file that MNE reads")
parser.add_argument("--model", default="mini", help="mini, base, large, huge or a checkpoint")
args = parser.parse_args()

raw = mne.io.read_raw(args.recording) if args.recording else simulate()
emb = mne_luna.embed(raw, model=args.model)
print(emb)

figure, (head, course) = plt.subplots(
    1, 2, figsize=(11, 4.5), width_ratios=[2, 3], layout="constrained"
)
emb.channels.plot(axes=head, show=False)
scores, sizes, _ = np.linalg.svd(emb.data - emb.data.mean(0), full_matrices=False)
for number, component in enumerate((scores * sizes).T[:3], start=1):
    course.plot(emb.onsets, component, ".-", label=f"component {number}")
course.set(xlabel="window onset (s)", ylabel="principal component of the embeddings")
title = Path(args.recording).name if args.recording else "Simulated EEG, alpha from 60 to 120 s"
course.set_title(title, parse_math=False)
course.legend(frameon=False)

target, number = Path("embeddings.png"), 1
while target.exists():
    number += 1
    target = Path(f"embeddings-{number}.png")
figure.savefig(target, dpi=120)
print(f"Saved {target}")
