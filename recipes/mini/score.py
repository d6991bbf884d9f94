"""Score a model beside simple baselines on the PhysioNet sets.

Usage: python recipes/mini/score.py DATA MODEL [--tuning]

With --tuning, no held-out subject is read, and only the model is scored.
"""

import sys
from functools import partial

import mne
import numpy as np
import physionet
import torch
from scipy.signal import welch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mne_luna
from mne_luna.datasets.augmentation import Examples
from mne_luna.inputs.recording import open_windows
from mne_luna.training.pretraining import Objective, masked_batch

BANDS = [(1, 4), (4, 8), (8, 13), (13, 30), (30, 45)]
CENTRAL = r"^(Fc|C|Cp)[1-6z]\."


def imagery(data, subject, motor=False):
    """Return 0–3.9 s after each cue: rest is 0, left 1 and right 2."""
    runs = []
    for run in (4, 8, 12):
        raw = physionet.read(physionet.imagery_files(data, subject)[run], preload=True)
        if motor:
            raw.pick(mne.pick_channels_regexp(raw.ch_names, CENTRAL)).filter(8, 30)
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


def band_power(epochs):
    """Return the log power of five bands in each channel."""
    sfreq = epochs.info["sfreq"]
    freqs, power = welch(epochs.get_data(), sfreq, nperseg=round(sfreq))
    bands = [power[..., (freqs >= low) & (freqs < high)].mean(-1) for low, high in BANDS]
    return np.log(np.hstack(bands) + 1e-30)


def waveform(epochs):
    """Return the means of four time segments of each z-scored channel."""
    x = epochs.get_data()
    x = (x - x.mean(-1, keepdims=True)) / (x.std(-1, keepdims=True) + 1e-30)
    return np.hstack([part.mean(-1) for part in np.array_split(x, 4, axis=-1)])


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


@torch.no_grad()
def masked_ratio(model, raws, **options):
    """Return the masked loss over that of predicting zero."""
    rng, masked, zero = np.random.default_rng(0), 0, 0
    for raw in raws:
        channels, windows = open_windows(raw, **options)
        pairs = [len(sites) == 2 for sites in windows.derivation.sites.values()]
        for block in windows.blocks:
            signals = windows.prepare(block).signals
            layout = (np.repeat([x], len(signals), 0) for x in (channels.positions, pairs))
            terms = Objective(model)(*masked_batch(Examples(signals, *layout), rng))
            masked, zero = masked + terms[1] * len(signals), zero + terms[-1] * len(signals)
    return float(masked / zero)


def print_losses(data, model):
    """Print the masked loss on the held-out subjects, in several shapes."""
    files = {"imagery": physionet.imagery_files, "arithmetic": physionet.arithmetic_files}
    raws = {
        name: [physionet.read(path) for s in held for path in files[name](data, s).values()]
        for name, held in physionet.HELD_OUT.items()
    }
    shapes = {
        "all channels, 5 s": lambda raw: {},
        "all channels, 1 s": lambda raw: {"window": 1},
        "all channels, 30 s": lambda raw: {"window": 30},
        "TCP bipolar, 5 s": lambda raw: {"reference": "tcp"},
        "C3, C4, O1, O2, 5 s": lambda raw: {
            "picks": mne.pick_channels_regexp(raw.ch_names, r"(EEG )?(C[34]|O[12])")
        },
        "Cz, 5 s": lambda raw: {"picks": mne.pick_channels_regexp(raw.ch_names, r"(EEG )?Cz")},
    }
    print("\n| input |", " | ".join(raws), "|\n|---|---|---|")
    for name, options in shapes.items():
        ratios = (masked_ratio(model, some, **options(some[0])) for some in raws.values())
        print(f"| {name} |", " | ".join(f"{ratio:.3f}" for ratio in ratios), "|", flush=True)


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
        extractors |= {"binned waveform": waveform, "band power": band_power}
    print_probes(sys.argv[1], extractors, tuning)
    if not tuning:
        print_losses(sys.argv[1], model)
