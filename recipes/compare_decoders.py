"""Fine-tune "mini" with the default settings, beside other decoders on the same windows and split.

Usage: python recipes/compare_decoders.py DATA WORK [TASK ...]

DATA is as for train_mini.py. The test subjects are those that "mini" never saw. Needs braindecode.
"""

import copy
import csv
import sys
import time
from collections import defaultdict
from pathlib import Path

import mne
import numpy as np
import physionet
import torch
from mne.decoding import CSP
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

import mne_luna
from mne_luna.decoding.features import BASELINES
from mne_luna.decoding.metrics import evaluate

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import peer  # noqa: F401 (it makes braindecode importable beside a CPU-only torch)
from braindecode.models import EEGNet

SEEDS = (0, 1, 2)
CUED = {"target": "trial_type", "classes": ["T1", "T2"], "tmax": 3.9, "runs": [4, 8, 12]}
TASKS = {
    "broadband": ("imagery", CUED),
    "motor": ("imagery", CUED | {"passband": (8, 30), "picks": physionet.CENTRAL}),
    "arithmetic": ("arithmetic", {"target": "task", "classes": ["rest", "arithmetic"]}),
}


def read_rows(path):
    """Return the rows of a TSV file."""
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def luna_variants(seed):
    """Return the options of each way to use the network."""
    torch.manual_seed(seed)
    untrained = mne_luna.Luna(mne_luna.load_model("mini").config)
    return {
        "mini, fine-tuned": {"model": "mini"},
        "mini, frozen": {"model": "mini", "frozen": True},
        # The default rates are for weights that are worth keeping.
        "from scratch": {"model": untrained, "learning_rate": 1e-3, "layer_decay": 1.0},
    }


def windows_by_set(out, options):
    """Return signals at 128 Hz, classes and subjects for each set of a run's split."""
    parts = defaultdict(list)
    for row in read_rows(out / "split.tsv"):
        raw = mne.io.read_raw(row["recording"], preload=True)
        raw.pick(mne_luna.resolve_channels(raw.info, picks=options.get("picks")).ch_names)
        raw.filter(*options.get("passband", (0.1, 45)))
        if "tmax" in options:
            events, _ = mne.events_from_annotations(raw, {"T1": 0, "T2": 1})
        else:
            events = mne.make_fixed_length_events(
                raw, int("task-arith" in row["recording"]), duration=5
            )
        tmax = options.get("tmax", 5 - 1 / raw.info["sfreq"])
        epochs = mne.Epochs(raw, events, tmin=0, tmax=tmax, baseline=None, preload=True)
        assert len(epochs) == int(row["windows"])
        x, y = epochs.resample(128).get_data(units="uV"), epochs.events[:, 2]
        parts[row["split"]].append((x, y, np.full(len(y), row["person"])))
    return {
        part: list(map(np.concatenate, zip(*some, strict=True))) for part, some in parts.items()
    }


def csp_lda(sets, seed):
    """Return the test probabilities of six spatial patterns of the 8 to 30 Hz band."""
    x, unseen = (mne.filter.filter_data(sets[s][0], 128, 8, 30) for s in ("training", "test"))
    lda = LinearDiscriminantAnalysis(priors=[0.5, 0.5])
    return (
        make_pipeline(CSP(6, reg="ledoit_wolf"), lda)
        .fit(x, sets["training"][1])
        .predict_proba(unseen)
    )


def eegnet(sets, seed):
    """Return the test probabilities of EEGNet at its best validation loss, within 100 passes."""
    scale = sets["training"][0].std()
    data = {
        part: (torch.tensor((x - x.mean(-1, keepdims=True)) / scale).float(), torch.tensor(y))
        for part, (x, y, _) in sets.items()
    }

    def loss(part, rows=slice(None)):
        x, y = data[part]
        return torch.nn.functional.cross_entropy(model(x[rows]), y[rows], 1 / y.bincount())

    torch.manual_seed(seed)
    n_windows, n_channels, n_times = data["training"][0].shape
    model = EEGNet(n_chans=n_channels, n_outputs=2, n_times=n_times)
    optimizer, best = torch.optim.AdamW(model.parameters(), 1e-3), (np.inf, 0, model)
    for number in range(100):
        model.train()
        for rows in torch.randperm(n_windows).split(32):
            optimizer.zero_grad()
            loss("training", rows).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            best = min(best, (loss("validation").item(), number, copy.deepcopy(model)))
        if number - best[1] >= 15:
            break
    with torch.no_grad():
        return best[2](data["test"][0]).softmax(1).numpy()


def cell(scores):
    """Format the mean over the seeds of a value and of the ends of its interval."""
    rows = [[s["balanced_accuracy"]["value"], *s["balanced_accuracy"]["interval"]] for s in scores]
    return "{:.3f} ({:.2f}–{:.2f})".format(*np.mean(rows, axis=0))


def run(name, work, out, seed, options):
    """Return the metrics of ``finetune`` on the held-out subjects of one set."""
    subjects = [path.name for path in (work / name).glob("sub-*")]
    sets = ["test" if int(s[-2:]) in physionet.HELD_OUT[name] else "train" for s in subjects]
    table = out.with_suffix(".tsv")
    table.write_text("participant_id\tsplit\n" + "".join(map("{}\t{}\n".format, subjects, sets)))
    common = {"splits": table, "seed": seed, "cache_dir": work / "cache", "overwrite": True}
    return mne_luna.finetune(work / name, out, **options | common).metrics["windows"]


def print_table(task, scores, seconds):
    """Print each method's balanced accuracy, and its longest run."""
    print(f"\n| {task} | balanced accuracy | by seed | longest run (s) |\n|---|---|---|---|")
    for method, some in scores.items():
        each = ", ".join(f"{s['balanced_accuracy']['value']:.3f}" for s in some)
        print(f"| {method} | {cell(some)} | {each} | {round(seconds[method]) or ''} |", flush=True)


def compare(task, work):
    """Compare all methods on one task."""
    name, options = TASKS[task]
    scores, seconds = defaultdict(list), defaultdict(float)
    for seed in SEEDS:
        for number, (method, variant) in enumerate(luna_variants(seed).items()):
            out, start = work / f"{task}-{seed}-{number}", time.perf_counter()
            found = run(name, work, out, seed, options | variant)
            scores[method].append(found["LUNA"])
            seconds[method] = max(seconds[method], time.perf_counter() - start)
        for baseline in BASELINES:
            scores[baseline].append(found[baseline])
        windows = windows_by_set(out, options)
        _, y, subjects = windows["test"]
        for method, decode in (("CSP + LDA", csp_lda), ("EEGNet", eegnet)):
            scores[method].append(evaluate(y, decode(windows, seed), subjects))
    print_table(task, scores, seconds)


def compare_on_epochs(data, work):
    """Do the broadband task with the estimator, on Epochs as recorded: so without a high-pass."""
    each = {s: physionet.left_and_right(data, s) for s in physionet.IMAGERY_SUBJECTS}
    sets = []
    for is_test in (False, True):
        some = {s: e for s, e in each.items() if (s in physionet.HELD_OUT["imagery"]) == is_test}
        subjects = np.repeat(list(some), [len(epochs) for epochs in some.values()])
        sets.append(
            ([*some.values()], np.concatenate([e.events[:, 2] for e in some.values()]), subjects)
        )
    (X, y, subjects), scores, seconds = sets[1], defaultdict(list), defaultdict(float)
    for seed in SEEDS:
        for method, variant in list(luna_variants(seed).items())[:2]:
            start = time.perf_counter()
            classifier = mne_luna.LunaClassifier(**variant, random_state=seed).fit(*sets[0])
            scores[method].append(evaluate(y, classifier.predict_proba(X), subjects))
            seconds[method] = max(seconds[method], time.perf_counter() - start)
        options = CUED | {"passband": (0, 75), "model": "mini", "frozen": True}
        found = run("imagery", work, work / f"epochs-{seed}", seed, options)
        for baseline in BASELINES:
            scores[baseline].append(found[baseline])
    print_table("epochs", scores, seconds)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    data, work = map(Path, sys.argv[1:3])
    physionet.write_roots(data, work, with_held_out=True)
    for task in sys.argv[3:] or [*TASKS, "epochs"]:
        compare_on_epochs(data, work) if task == "epochs" else compare(task, work)
