"""Simulated EEG in which a rhythm carries the label."""

import csv
import zlib
from unittest import mock

import edfio
import mne
import numpy as np

from mne_luna import finetune
from mne_luna.training.optimizers import AdamW

from .bids import recording
from .helpers import TEN_TWENTY

NAMES = TEN_TWENTY[:4]
RHYTHMS = {0: 6.4, 1: 19.2, 2: 32.0, 3: 12.8, 4: 25.6}  # in Hz, by class


def signals(frequencies, n_channels, sfreq, seed):
    """Return noise plus a rhythm that has, at each sample, the given frequency or (0) is absent."""
    rng = np.random.default_rng(seed)
    phases = 2 * np.pi * np.cumsum(frequencies) / sfreq + rng.uniform(0, 7, (n_channels, 1))
    return 1e-5 * (rng.standard_normal(phases.shape) + 3 * np.sin(phases) * (frequencies > 0))


def rhythmic_raw(classes, seconds=1.0, names=NAMES, sfreq=200.0, seed=0, **options):
    """Return a Raw with so many seconds of each class's rhythm in turn."""
    frequencies = np.repeat([RHYTHMS.get(code, 0) for code in classes], round(seconds * sfreq))
    info = mne.create_info(list(names), sfreq, "eeg")
    return mne.io.RawArray(signals(frequencies, len(names), sfreq, seed), info, **options)


def trials(n=40, n_classes=2, seed=0, **options):
    """Return 1 s epochs cut one after another, and their classes."""
    y = np.random.default_rng(seed).permutation(np.arange(n) % n_classes)
    return mne.make_fixed_length_epochs(rhythmic_raw(y, seed=seed, **options), preload=True), y


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows(rows)
    return path


def write_raw(path, raw):
    path.parent.mkdir(parents=True, exist_ok=True)
    pairs = zip(raw.ch_names, raw.get_data(units="uV"), strict=True)
    edfio.Edf([edfio.EdfSignal(x, raw.info["sfreq"], label=n) for n, x in pairs]).write(path)
    return path


def write_run(root, subject, classes, events=None, entities="task-rest", seconds=1, **options):
    """Write a recording; ``events`` are rows of onset, duration and trial_type."""
    seed = zlib.crc32(f"{subject}{entities}".encode())
    raw = rhythmic_raw(classes, seconds, seed=seed, **options)
    if events is not None:
        header = ["onset", "duration", "trial_type"]
        write_table(recording(root, subject, entities, "events.tsv"), [header, *events])
    return write_raw(recording(root, subject, entities), raw)


def write_trials(root, subjects="12345", names=("left", "right"), n=12, duration=0, **options):
    """Write trials of 1 s, with a pause of 1 s before each."""
    entities = options.get("entities", "")
    for subject in subjects:
        rng = np.random.default_rng(zlib.crc32(f"{subject}{entities}".encode()))
        y = rng.permutation(np.arange(n) % len(names))
        events = [(2 * i + 1, duration, names[code]) for i, code in enumerate(y)]
        classes = np.column_stack([np.full(n, -1), y]).ravel()
        write_run(root, subject, [*classes, -1], events, **options)
    return root


def tune(root, out, model, **options):
    return finetune(root, out, model=model, **{"frozen": True, "device": "cpu"} | options)


def score(evaluation, metric="balanced_accuracy", method="combined", level="windows"):
    return evaluation.metrics[level][method][metric]["value"]


def after_each_step(hook):
    """Call the hook with the optimiser of the training loop, for the length of a with block."""
    step = AdamW.step
    return mock.patch.object(AdamW, "step", lambda optimizer: (step(optimizer), hook(optimizer)))
