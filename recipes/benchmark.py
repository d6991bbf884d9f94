"""Score a model on nine real tasks, beside the pipelines that a researcher would write.

Usage: python recipes/benchmark.py DOWNLOADS WORK [--model mini] [--reference average]
           [--precision int8] [--trained] [--task NAME ...]

DOWNLOADS is as for corpus.py. WORK keeps the converted sets, and the scores of the outside
pipelines, which depend on no model. --trained adds fine-tuning and EEGNet, which take hours.
"""

import argparse
import json
import time
import warnings
import zlib
from functools import reduce
from pathlib import Path

import mne
import numpy as np
import pipelines
from sklearn.metrics import balanced_accuracy_score
from tasks import NINE, TASKS

import mne_luna

FROZEN = ["combined", "LUNA", "standard", "spectrum", "covariance", "waveform"]


def ours(model, data, *, frozen=True, **options):
    """Return each method's balanced accuracy on single windows, and the evaluation."""
    classifier = mne_luna.LunaClassifier(model, frozen=frozen, **options)
    found = mne_luna.evaluate(classifier, *data)
    scores = found.metrics["windows"]
    return {name: scores[name]["balanced_accuracy"]["value"] for name in FROZEN}, found


def outside(pipeline, data, fold, work, task):
    """Return a pipeline's balanced accuracy on the same folds."""
    X, y, groups = data
    code = zlib.crc32(fold.tobytes() + y.tobytes() + Path(pipelines.__file__).read_bytes())
    code = reduce(lambda value, epochs: zlib.crc32(epochs.get_data().tobytes(), value), X, code)
    path = work / "outside" / f"{task}-{pipeline.__name__}-{code:08x}.json"
    if not path.exists():
        info = max((epochs.info for epochs in X), key=lambda info: info["sfreq"])
        alike = (epochs.copy().resample(info["sfreq"]) for epochs in X)
        each = [epochs.get_data(info["ch_names"], units="uV") for epochs in alike]
        length = min(x.shape[-1] for x in each)
        decode, predicted = (
            pipeline(np.concatenate([x[..., :length] for x in each]), info),
            y.copy(),
        )
        for number in np.unique(fold):
            training, test = np.flatnonzero(fold != number), np.flatnonzero(fold == number)
            predicted[test] = decode(training, test, y, groups)
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(balanced_accuracy_score(y, predicted)))
    return json.loads(path.read_text())


def score_task(name, args):
    """Return the column of one task."""
    task, start = TASKS[name], time.perf_counter()
    data = task.load(args.downloads, args.work)
    options = {"reference": args.reference, "precision": args.precision}
    column, found = ours(args.model, data, **options)
    column = {f"frozen: {method}": score for method, score in column.items()}
    usual = {k: v for kind in task.kind.split() for k, v in pipelines.BY_KIND[kind].items()}
    if args.trained:
        tuned = ours(args.model, data, frozen=False, **options)[0]
        column = {"default": tuned["combined"], "default: LUNA": tuned["LUNA"]} | column
        usual["EEGNet"] = pipelines.eegnet
    theirs = {k: outside(v, data, found.fold, args.work, name) for k, v in usual.items()}
    column |= {"best outside pipeline": max(theirs.values())} | theirs
    scores = ", ".join(f"{method} {score:.3f}" for method, score in column.items())
    print(f"{name}, in {time.perf_counter() - start:.0f} s: {scores}", flush=True)
    return column


def print_table(columns):
    """Print Markdown, with the mean of the nine tasks for the methods that apply to all."""
    print(f"\n| | {' | '.join(columns)} | mean of nine |\n{'|---' * (len(columns) + 2)}|")
    for method in dict.fromkeys(method for column in columns.values() for method in column):
        cells = [column.get(method) for column in columns.values()]
        nine = [columns.get(name, {}).get(method) for name in NINE]
        cells.append(None if None in nine else np.mean(nine))
        print(f"| {method} | {' | '.join('' if x is None else f'{x:.3f}' for x in cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="mini")
    parser.add_argument("--reference")  # of our decoders; the others learn spatial filters
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--trained", action="store_true")
    parser.add_argument("--task", nargs="+", choices=TASKS, default=list(TASKS))
    args = parser.parse_args()
    mne.set_log_level("error")
    warnings.simplefilter("ignore", RuntimeWarning)
    print_table({name: score_task(name, args) for name in args.task})
