"""Score windows of 30 s of the sleep set, with and without their neighbours.

Usage: python recipes/context.py DOWNLOADS WORK

DOWNLOADS and WORK are as for corpus.py. WORK/hypnogram.png gets one subject's stages.
"""

import sys
from collections import Counter
from pathlib import Path

import mne
import numpy as np
from tasks import Task, as_one_channel

import mne_luna

STAGES = ["W", "N1", "N2", "N3"]


def thirty_seconds(row, raw):
    """Cut windows end to end. The set is scored every 5 s; each takes its commonest stage."""
    epochs = mne.make_fixed_length_epochs(as_one_channel(raw), 30, preload=True)
    marks, found = raw.annotations, [Counter() for _ in epochs.events]
    for index, stage in zip((marks.onset // 30).astype(int), marks.description, strict=True):
        found[index][stage] += stage in STAGES
    kept = [index for index, counts in enumerate(found) if counts.total() > 3]
    return epochs[kept], [found[index].most_common(1)[0][0] for index in kept]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    mne.set_log_level("error")
    X, y, groups = Task("sleep", "rest", thirty_seconds).load(*sys.argv[1:])
    print(f"{len(y)} windows\n| context | balanced accuracy | accuracy |\n|---|---|---|")
    for context in (0, 1, 3, 2):
        clf = mne_luna.LunaClassifier("mini", frozen=True, context=context)
        found = mne_luna.evaluate(clf, X, y, groups, folds=8)
        guess = np.unique(y)[found.predicted["combined"].argmax(1)]
        score = found.metrics["windows"]["combined"]["balanced_accuracy"]
        interval = "{:.2f}–{:.2f}".format(*score["interval"])
        print(f"| {context} | {score['value']:.3f} ({interval}) | {np.mean(guess == y):.3f} |")
    first, onsets = groups == groups[0], X[0].events[:, 0] / X[0].info["sfreq"]
    figure = mne_luna.viz.plot_hypnogram(y[first], guess[first], onsets=onsets, show=False)
    figure.savefig(Path(sys.argv[2]) / "hypnogram.png")
