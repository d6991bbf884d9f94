"""
The paper's TUAB protocol
=========================

Fine-tune on your own copy of the TUH Abnormal EEG Corpus: the TCP montage, 5 s windows, the
corpus' own evaluation set as the test set, and a fifth of its training subjects for validation::

    python tuab.py /data/tuh_eeg_abnormal/v3.0.1/edf tuab-run --model base

The corpus needs a signed agreement, so **we have not reproduced the paper's scores** (for base,
a balanced accuracy of 80.63 % and an AUROC of 0.887). This script is tested on simulated files,
and the output below is from noise.
"""

import argparse
import csv
from pathlib import Path

import mne_luna


def link_as_bids(corpus, root):
    """Link {train,eval}/{normal,abnormal}/01_tcp_ar/<subject>_*.edf into a BIDS root."""
    files = sorted(corpus.glob("*/*/01_tcp_ar/*_*.edf"))
    if not files:
        raise SystemExit(f"{corpus} has no file like train/normal/01_tcp_ar/<subject>_*.edf.")
    sides = set()
    for path in files:
        side, label = path.relative_to(corpus).parts[:2]
        subject, *rest = path.stem.split("_")
        # A patient may have both normal and abnormal recordings, so the label is the task.
        name = f"sub-{subject}_task-{label}_acq-{''.join(rest)}_eeg.edf"
        link = root / f"sub-{subject}" / "eeg" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(path.resolve())
        sides.add((f"sub-{subject}", side))
    (root / "eeg.json").write_text('{"PowerLineFrequency": 60}\n')
    with (root / "split.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([("participant_id", "split"), *sorted(sides)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The paper's TUAB protocol.")
    parser.add_argument("corpus", type=Path, help="the folder that holds train/ and eval/")
    parser.add_argument("out", type=Path, help="a folder for the links and the run")
    parser.add_argument("--model", default="base", help="mini, base, large, huge or a checkpoint")
    parser.add_argument("--batch-size", type=int, default=512, help="the paper's, on each GPU")
    parser.add_argument("--max-passes", type=int, default=50)
    args = parser.parse_args()

    link_as_bids(args.corpus, args.out / "bids")
    evaluation = mne_luna.finetune(
        args.out / "bids",
        args.out / "run",
        target="task",
        classes=["normal", "abnormal"],
        splits=args.out / "bids" / "split.tsv",
        reference="tcp",
        window=5.0,
        model=args.model,
        batch_size=args.batch_size,
        max_passes=args.max_passes,
        min_channels=None,  # the paper always takes every channel
        class_weight=None,
        refit=False,
        resume=True,
    )
    print(evaluation)
