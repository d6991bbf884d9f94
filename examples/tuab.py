"""
The paper's TUAB protocol
=========================

Fine-tune on your own copy of the TUH Abnormal EEG Corpus: the TCP montage, 5 s windows, the
corpus' own evaluation set as the test set, and a fifth of its training subjects for validation::

    python tuab.py /data/tuh_eeg_abnormal/v3.0.1/edf tuab-run --model base

The corpus needs a signed agreement, so **we have not reproduced the paper's scores** (for base,
a balanced accuracy of 80.63 % and an AUROC of 0.887). This script is tested on simulated files,
and the output below is from noise. EDF does not record the mains frequency, so 50 Hz is removed
as well as the corpus' 60 Hz.
"""

import argparse
import csv
from pathlib import Path

import mne_luna


def write_labels(corpus, path):
    """Tabulate {train,eval}/{normal,abnormal}/01_tcp_ar/<subject>_*.edf."""
    files = sorted(file.relative_to(corpus) for file in corpus.glob("*/*/01_tcp_ar/*_*.edf"))
    if not files:
        raise SystemExit(f"{corpus} has no file like train/normal/01_tcp_ar/<subject>_*.edf.")
    rows = [(file, file.name.partition("_")[0], *file.parts[:2]) for file in files]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as table:
        csv.writer(table).writerows([("file", "subject", "split", "diagnosis"), *rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The paper's TUAB protocol.")
    parser.add_argument("corpus", type=Path, help="the folder that holds train/ and eval/")
    parser.add_argument("out", type=Path, help="a folder for the table of labels and the run")
    parser.add_argument("--model", default="base", help="mini, base, large, huge or a checkpoint")
    parser.add_argument("--batch-size", type=int, default=512, help="the paper's, on each GPU")
    parser.add_argument("--max-passes", type=int, default=50)
    args = parser.parse_args()

    write_labels(args.corpus, args.out / "labels.csv")
    evaluation = mne_luna.finetune(
        args.corpus,
        args.out / "run",
        labels=args.out / "labels.csv",
        target="diagnosis",
        classes=["normal", "abnormal"],
        reference="tcp",
        window=5.0,
        model=args.model,
        batch_size=args.batch_size,
        max_passes=args.max_passes,
        features="luna",
        patience=10,
        min_channels=None,  # the paper always takes every channel
        class_weight=None,
        refit=False,
        resume=True,
    )
    print(evaluation)
