"""The recipe of "mini": pretrain, without labels, on the openly licensed sets.

Usage: python recipes/train_mini.py DOWNLOADS WORK

DOWNLOADS and WORK are as for corpus.py. The weights of each stage end up in
WORK/mini/STAGE/model.safetensors. Started again, it resumes.
"""

import sys
from pathlib import Path

import corpus
import pandas as pd
import physionet

import mne_luna

# The benchmark's SSVEP and sleep sets stay out altogether.
SETS = "eegmmidb eegmat dementia depression epilepsy muse relaxation stress".split()  # noqa: SIM905
HELD_OUT = {
    "eegmmidb": [f"S{subject:03}" for subject in physionet.HELD_OUT["imagery"]],
    "eegmat": [f"Subject{subject:02}" for subject in physionet.HELD_OUT["arithmetic"]],
    "muse": ["subject1"],  # of the benchmark's two ERP tasks
}
EVERY_STAGE = {
    "window": 25,
    "optimizer": "muon",
    "dropout": 0,
    "balance": True,
    "validate_every": 1000,
}
OPTIONS = "max_steps", "learning_rate", "min_channels", "min_seconds", "bipolar"
STAGES = {
    "first": (10000, 1.5e-3, 1, 0.6, 0.1),
    "second": (1700, 4e-4, 8, 1.5, 0.05),  # filling in is learnt faster on larger windows
}


def write_table(downloads, work):
    """Convert the sets, and return a table of the files to train on."""
    tables = []
    for name in SETS:
        folder = corpus.convert(downloads, work, name)
        rows = pd.read_csv(folder / "labels.csv", dtype=str)
        rows = rows[~rows.subject.isin(HELD_OUT.get(name, []))]
        rows = rows[~rows.task.str.contains("SSVEP")] if name == "muse" else rows
        files = [folder / file for file in rows.file]
        # Two sets may give the same label to different subjects.
        own = {"file": files, "subject": rows.subject, "who": f"{name} " + rows.subject}
        tables.append(pd.DataFrame(own))
    (work / "mini").mkdir(exist_ok=True)
    pd.concat(tables).to_csv(work / "mini" / "files.csv", index=False)
    return work / "mini" / "files.csv"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    downloads, work = (Path(name).resolve() for name in sys.argv[1:])
    options = {"labels": write_table(downloads, work), "group_by": "who", "resume": True}
    options |= {"cache_dir": work / "mini" / "cache", "precision": "bfloat16", **EVERY_STAGE}
    roots, start = [work / name for name in SETS], {"size": "mini"}
    for stage, values in STAGES.items():
        own = dict(zip(OPTIONS, values, strict=True))
        start = {"init": mne_luna.pretrain(roots, work / "mini" / stage, **options, **start, **own)}
