"""Count how often the 95 % intervals cover chance when the labels of real EEG are random.

Usage: python recipes/coverage.py DOWNLOADS WORK [DRAWS]

The folders are as for benchmark.py. Each draw takes 30 subjects of the epilepsy set, with four
windows of four electrodes from each.
"""

import sys
import warnings
from pathlib import Path

import mne
import numpy as np
from tasks import NINE

import mne_luna

N_SUBJECTS, N_WINDOWS = 30, 4


def covers_chance(each, level, rng):
    """Evaluate once, with a random class for each subject or for each window."""
    X = [each[i] for i in rng.choice(len(each), N_SUBJECTS, replace=False)]
    size = N_WINDOWS if level == "subjects" else 1
    y = rng.permutation(np.arange(N_SUBJECTS * N_WINDOWS // size) % 2).repeat(size)
    subjects = np.arange(N_SUBJECTS).repeat(N_WINDOWS)
    found = mne_luna.evaluate(mne_luna.LunaClassifier("mini", frozen=True), X, y, subjects)
    score = found.metrics[level]["combined"]["balanced_accuracy"]
    return score["value"], score["interval"][0] <= 0.5 <= score["interval"][1]


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    mne.set_log_level("error")
    warnings.simplefilter("ignore", RuntimeWarning)
    whole = NINE["epilepsy"].load(*map(Path, sys.argv[1:3]))[0]
    each = [epochs[::6].pick(["F3", "F4", "O1", "O2"]) for epochs in whole]
    n_draws, rng = int(sys.argv[3]) if sys.argv[3:] else 100, np.random.default_rng(1)
    for level in ("subjects", "windows"):
        scores, covered = np.transpose([covers_chance(each, level, rng) for _ in range(n_draws)])
        print(
            f"Labels of {level}: {covered.sum():.0f} of {n_draws} intervals cover chance. The "
            f"scores are {scores.mean():.3f} on average, with a deviation of {scores.std():.3f}.",
            flush=True,
        )
