"""Score linear probes on a frozen model's embeddings, beside the baselines, on the PhysioNet sets.

Usage: python recipes/probe_mini.py DATA MODEL [--tuning]

With --tuning, no held-out subject is read, and only the model is scored.
"""

import sys
from functools import partial

import mne
import numpy as np
import physionet
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mne_luna
from mne_luna.decoding.features import BASELINES
from mne_luna.windows.batch import Batch
from mne_luna.windows.windowing import Windowing


def imagery(data, subject, motor=False):
    """Return 0–3.9 s after each cue: rest is 0, left 1 and right 2."""
    runs = []
    for run in (4, 8, 12):
        raw = physionet.read(physionet.imagery_files(data, subject)[run], preload=True)
        if motor:
            raw.pick(physionet.CENTRAL).filter(8, 30)
        events, _ = mne.events_from_annotations(raw, {"T0": 0, "T1": 1, "T2": 2})
        raw.set_annotations(None)
        runs.append(mne.Epochs(raw, events, tmin=0, tmax=3.9, baseline=None))
    return mne.concatenate_epochs(runs)


def arithmetic(data, subject):
    """Return 5 s windows: rest is 0 and arithmetic 1."""
    files = physionet.arithmetic_files(data, subject).values()
    raws = [physionet.read(path, preload=True).drop_channels("ECG ECG") for path in files]
    parts = [mne.make_fixed_length_epochs(r.filter(0.1, None), 5, id=i) for i, r in enumerate(raws)]
    return mne.concatenate_epochs(parts)


def baseline(features, epochs):
    """Return one of ``finetune``'s baselines."""
    batch = Batch.joined(list(Windowing().open(epochs).batches())).map(torch.from_numpy)
    return features(batch).flatten(1).nan_to_num().numpy()


def subject_scores(features, labels, subjects, splitter):
    """Return the balanced accuracy of each tested subject."""
    probe = make_pipeline(
        StandardScaler(), LogisticRegression(C=0.01, class_weight="balanced", max_iter=500)
    )
    scores = []
    groups = subjects if isinstance(splitter, GroupKFold) else None
    for train, test in splitter.split(features, labels, groups):
        guesses = probe.fit(features[train], labels[train]).predict(features[test])
        for subject in np.unique(subjects[test]):
            own = subjects[test] == subject
            scores.append(balanced_accuracy_score(labels[test][own], guesses[own]))
    return np.array(scores)


def with_interval(scores):
    """Format the mean, and its 95 % interval by bootstrap over subjects."""
    means = np.random.default_rng(0).choice(scores, (10_000, len(scores))).mean(1)
    low, high = np.percentile(means, [2.5, 97.5])
    return f"{scores.mean():.3f} ({low:.2f}–{high:.2f})"


def print_probes(data, extractors, tuning):
    """Print a row of balanced accuracies for each kind of features."""
    subjects = {
        "imagery": physionet.IMAGERY_SUBJECTS,
        "arithmetic": physionet.ARITHMETIC_SUBJECTS,
    }
    if tuning:
        subjects = {
            k: [s for s in v if s not in physionet.HELD_OUT[k]] for k, v in subjects.items()
        }
    cued = {s: imagery(data, s) for s in subjects["imagery"]}
    tasks = {
        "broadband left/right": {s: epochs["1", "2"] for s, epochs in cued.items()},
        "imagery vs rest": cued,
        "motor left/right": {s: imagery(data, s, motor=True)["1", "2"] for s in cued},
        "arithmetic vs rest": {s: arithmetic(data, s) for s in subjects["arithmetic"]},
    }
    print("| features |", " | ".join(tasks), "|\n|" + "---|" * (1 + len(tasks)))
    for name, extract in extractors.items():
        cells = []
        for task, epochs in tasks.items():
            codes = np.concatenate([e.events[:, 2] for e in epochs.values()])
            who = np.repeat(list(epochs), [len(e) for e in epochs.values()])
            held_out = PredefinedSplit(np.isin(who, physionet.HELD_OUT["imagery"]) - 1)
            splitter = GroupKFold(6) if tuning or task.startswith("arithmetic") else held_out
            features = np.vstack([extract(e) for e in epochs.values()])
            cells.append(
                with_interval(subject_scores(features, codes > codes.min(), who, splitter))
            )
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    mne.set_log_level("error")
    tuning, model = "--tuning" in sys.argv, mne_luna.load_model(sys.argv[2])
    extractors = {
        "the model, pool=4": partial(mne_luna.embed, model=model, pool=4),
        "the model, mean": partial(mne_luna.embed, model=model),
    }
    if not tuning:
        torch.manual_seed(0)
        untrained = mne_luna.Luna(model.config)
        extractors["untrained, pool=4"] = partial(mne_luna.embed, model=untrained, pool=4)
        extractors["untrained, mean"] = partial(mne_luna.embed, model=untrained)
        extractors |= {name: partial(baseline, features) for name, features in BASELINES.items()}
    print_probes(sys.argv[1], extractors, tuning)
