"""Score a frozen model where a foundation model should help most, beside standard features.

Usage: python recipes/transfer.py DOWNLOADS WORK [--model mini] [montages] [subjects] [adapting]

DOWNLOADS and WORK are as for benchmark.py. Every figure is the balanced accuracy of single windows.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import corpus
import mne
import numpy as np
from benchmark import ours
from pipelines import logistic
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedGroupKFold
from tasks import TASKS

import mne_luna

STANDARD = "spectrum", "covariance", "waveform"
TEN_TWENTY_TASKS = "Alzheimer", "eyes", "arithmetic"
N_TESTED, N_DRAWS = 24, 3


def every_other(epochs):
    """Keep a half of the electrodes, spread from front to back."""
    places = mne_luna.resolve_channels(epochs.info).positions
    return epochs.copy().pick(np.argsort(places[:, 1], kind="stable")[::2])


def as_tcp(epochs):
    """Derive those pairs of the TCP montage whose electrodes there are."""
    pairs = mne_luna.resolve_channels(epochs.info, reference="tcp").ch_names
    own = mne_luna.resolve_channels(epochs.info)
    places = (mne_luna.resolve_channels(mne.create_info(p.split("-"), 100, "eeg")) for p in pairs)
    ends = [np.square(p.positions[:, None] - own.positions).sum(-1).argmin(1) for p in places]
    data = -np.diff(epochs.get_data(own.ch_names)[:, ends], axis=2)[:, :, 0]
    return mne.EpochsArray(data, mne.create_info(pairs, epochs.info["sfreq"], "eeg"))


def head_spectrum(epochs):
    """Return the mean log spectrum of all channels less its level, which any montage has."""
    spectra = epochs.compute_psd("welch", 1, 42, n_fft=round(epochs.info["sfreq"])).get_data()
    x = np.log(spectra + 1e-20).mean(1)
    return x - x.mean(1, keepdims=True)


def across(features, X, others, y, groups):
    """Fit on the training subjects' own montage, and test on the others' new one."""
    own, new = (np.vstack([features(epochs) for epochs in some]) for some in (X, others))
    predicted = y.copy()
    for training, test in StratifiedGroupKFold(5).split(y, y, groups):
        x = (np.vstack([own, new]) - own[training].mean(0)) / own[training].std(0)
        predicted[test] = logistic(x, training, test + len(y), y, groups)
    return balanced_accuracy_score(y, predicted)


def montages(args):
    """Train on 19 electrodes, and test on another montage."""
    print("\n| task | tested on | LUNA | the head's spectrum | standard, fitted again there |")
    print("|---" * 5 + "|")
    for name in TEN_TWENTY_TASKS:
        X, y, groups = TASKS[name].load(args.downloads, args.work)
        for montage, change in {"half": every_other, "TCP": as_tcp}.items():
            others = [change(epochs) for epochs in X]
            kinds = lambda epochs: mne_luna.embed(epochs, args.model), head_spectrum
            cells = [across(features, X, others, y, groups) for features in kinds]
            cells.append(ours(args.model, (others, y, groups))[0]["standard"])
            print(f"| {name} | {montage} |", *(f"{x:.3f} |" for x in cells), flush=True)


def subjects(args):
    """Train on a few subjects, and test on others."""
    print("\n| task | subjects | LUNA | standard | both |\n" + "|---" * 5 + "|")
    for name in ("epilepsy", "Alzheimer", "eyes", "imagery"):
        X, y, groups = TASKS[name].load(args.downloads, args.work)
        starts = np.cumsum([0, *map(len, X)])[:-1]

        def part(chosen, X=X, y=y, groups=groups, starts=starts):
            rows = np.isin(groups, chosen)
            return [X[i] for i in np.flatnonzero(rows[starts])], y[rows], groups[rows]

        for n_subjects in (4, 8, 16):
            scores = []
            for seed in range(N_DRAWS):
                order = in_turns(y, groups, seed)
                test, truth, _ = part(order[16 : 16 + N_TESTED])
                for features in ("luna", STANDARD, ("luna", *STANDARD)):
                    model = mne_luna.LunaClassifier(args.model, features=features, frozen=True)
                    predicted = model.fit(*part(order[:n_subjects])).predict(test)
                    scores.append(balanced_accuracy_score(truth, predicted))
            cells = np.reshape(scores, (N_DRAWS, -1)).mean(0)
            print(f"| {name} | {n_subjects} |", *(f"{x:.3f} |" for x in cells), flush=True)


def in_turns(y, groups, seed):
    """Shuffle the subjects so that the classes of their first windows take turns."""
    names, first = np.unique(groups, return_index=True)
    order = np.random.default_rng(seed).permutation(len(names))
    classes = y[first[order]]
    turn = [np.sum(classes[:i] == own) for i, own in enumerate(classes)]
    return names[order[np.argsort(turn, kind="stable")]]


def adapting(args):
    """Go on pretraining with the unlabelled signals of the SSVEP set, which mini has not seen."""
    data = TASKS["SSVEP"].load(args.downloads, args.work)
    folder = corpus.convert(args.downloads, args.work, "ssvep")
    with tempfile.TemporaryDirectory() as scratch:
        options = {"labels": folder / "labels.csv", "cache_dir": Path(scratch) / "cache"}
        out = Path(scratch) / "run"
        adapted = mne_luna.pretrain(folder, out, init=args.model, max_passes=10, **options)
        print("\n| SSVEP | LUNA | all four kinds |\n|---|---|---|")
        for name, model in {"before": args.model, "after": adapted}.items():
            scores = ours(model, data)[0]
            print(f"| {name} | {scores['LUNA']:.3f} | {scores['combined']:.3f} |", flush=True)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (montages, subjects, adapting)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("tables", nargs="*", metavar="TABLE")
    parser.add_argument("--model", default="mini")
    args = parser.parse_intermixed_args()
    mne.set_log_level("error")
    warnings.simplefilter("ignore", RuntimeWarning)
    for name in args.tables or tables:
        tables[name](args)
