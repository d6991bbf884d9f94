"""Explain the decoders of closed eyes and of imagined movement, on new subjects.

Usage: python recipes/explanations.py DOWNLOADS WORK

DOWNLOADS and WORK are as for corpus.py. WORK gets a figure for each.
"""

import sys
from pathlib import Path

import mne
import numpy as np
from tasks import TASKS, Task, at_events

import mne_luna

WHOLE_HEAD = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2"
PICKS = [name.ljust(4, ".") for name in WHOLE_HEAD.split()]
SIDES = at_events(["T1", "T2"], 0, 3.9, picks=PICKS, run=["4"])
EXPLAINED = {"eyes": TASKS["eyes"], "sides": Task("eegmmidb", "erp", SIDES)}

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    mne.set_log_level("error")
    for name, task in EXPLAINED.items():
        X, y, groups = task.load(*sys.argv[1:])
        is_test = np.unique_inverse(groups)[1] % 3 == 0
        firsts = is_test[np.cumsum([0, *map(len, X[:-1])])]
        training, test = (
            (
                [X[i] for i in np.flatnonzero(firsts == side)],
                y[is_test == side],
                groups[is_test == side],
            )
            for side in (False, True)
        )
        clf = mne_luna.LunaClassifier("mini", frozen=True).fit(*training)
        found = mne_luna.explain(clf, *test)
        print(f"{name}: an accuracy of {clf.score(*test[:2]):.2f}", found, sep="\n")
        found.plot(show=False).savefig(Path(sys.argv[2]) / f"{name}.png")
