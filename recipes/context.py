"""Score the windows of the sleep set, with and without their neighbours.

Usage: python recipes/context.py DOWNLOADS WORK

DOWNLOADS and WORK are as for corpus.py. WORK/hypnogram.png gets one subject's stages.
"""

import sys
from collections import Counter
from pathlib import Path

import mne
import numpy as np
from tasks import TASKS, Task, as_one_channel

import mne_luna

STAGES = ["W", "N1", "N2", "N3"]
CONTEXTS = 0, 1, 2


def thirty_seconds(row, raw):
    """Cut windows end to end. The set is scored every 5 s; each takes its commonest stage."""
    epochs = mne.make_fixed_length_epochs(as_one_channel(raw), 30, preload=True)
    marks, found = raw.annotations, [Counter() for _ in epochs.events]
    for index, stage in zip((marks.onset // 30).astype(int), marks.description, strict=True):
        found[index][stage] += stage in STAGES
    kept = [index for index, counts in enumerate(found) if counts.total() > 3]
    return epochs[kept], [found[index].most_common(1)[0][0] for index in kept]


def print_row(name, X, y, groups, **options):
    """Print the balanced accuracy with each context, and return the last one's stages."""
    cells = [name]
    for context in CONTEXTS:
        clf = mne_luna.LunaClassifier("mini", frozen=True, context=context, **options)
        found = mne_luna.evaluate(clf, X, y, groups, folds=8)
        score = found.metrics["windows"]["combined"]["balanced_accuracy"]
        cells.append("{:.2f} ({:.2f}–{:.2f})".format(score["value"], *score["interval"]))
    print(f"| {' | '.join(cells)} |")
    return np.unique(y)[found.predicted["combined"].argmax(1)]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    mne.set_log_level("error")
    print("| windows |", *(f"`context={n}` |" for n in CONTEXTS))
    print("|---" * (1 + len(CONTEXTS)) + "|")
    X, y, groups = Task("sleep", "rest", thirty_seconds).load(*sys.argv[1:])
    guess = print_row("30 s", X, y, groups)
    print_row("30 s, with `align=True`", X, y, groups, align=True)
    print_row("5 s", *TASKS["sleep"].load(*sys.argv[1:]))
    first, onsets = groups == groups[0], X[0].events[:, 0] / X[0].info["sfreq"]
    figure = mne_luna.viz.plot_hypnogram(y[first], guess[first], onsets=onsets, show=False)
    figure.savefig(Path(sys.argv[2]) / "hypnogram.png")
