"""Time the jobs that someone waits for: a step of a stream, a search, and staging a night.

Usage: python benchmarks/interactive.py

All with the bundled model, on noise.
"""

import os
from dataclasses import replace
from functools import partial

import mne
import numpy as np
from timing import interleave, peak_megabytes, print_machine, print_row, seconds, simulated_raw

import mne_luna

N_STEPS = 1000


def fitted(raw, window, **options):
    """Return a classifier with all four kinds of features."""
    epochs = mne.make_fixed_length_epochs(raw, window, preload=True)
    clf = mne_luna.LunaClassifier("mini", frozen=True, **options)
    return clf.fit(epochs, np.arange(len(epochs)) // 3 % 2)


def steps(sfreq, window):
    """Print the milliseconds of a step of 0.1 s, once the filter's whole reach has arrived."""
    raw = simulated_raw(32, sfreq, 30 + N_STEPS / 10)
    starts = {
        "embeddings": partial(mne_luna.stream, model="mini", window=window),
        "classifier": fitted(raw, window).stream,
    }
    chunks = np.split(raw.get_data(), 300 + N_STEPS, axis=1)
    for name, start in starts.items():
        streams = []
        for engine in ("torch", "auto"):
            os.environ["MNE_LUNA_ENGINE"] = engine
            streams.append(start(raw.info))
        times = [[1e3 * seconds(partial(live.push, x)) for live in streams] for x in chunks][300:]
        (in_torch, median), (_, slow) = np.percentile(times, [50, 99], axis=0)
        cells = f"{median:.1f}", f"{slow:.1f}", f"{in_torch / median:.2f}×"
        print_row(f"{name}, windows of {window} s at {sfreq} Hz", *cells)


def others():
    """Print the seconds of a search and of a night."""
    few = mne_luna.embed(simulated_raw(4, 100, 500), "mini")
    many = few.select(np.arange(10**6) % len(few))
    np.random.default_rng(0).standard_normal(dtype=np.float32, out=many.data)
    many = replace(many, onsets=np.arange(10.0**6))
    night = simulated_raw(2, 100, 8 * 3600)
    clf = fitted(night.copy().crop(0, 3600), 30, context=2)
    jobs = {
        "search among a million rows": partial(many.search, 0),
        "annotate 8 h of 2 channels with context=2": partial(clf.annotate, night),
    }
    for name, time in interleave(jobs, rounds=3, warm_up=False).items():
        print_row(name, f"{time:.2f}", peak_megabytes(jobs[name]))


if __name__ == "__main__":
    mne.set_log_level("error")
    print_machine()
    header = "median (ms)", "99th percentile (ms)", "speed beside torch alone"
    print_row("a step with 32 channels", *header, header=True)
    for case in [(250, 2), (250, 5), (500, 5)]:
        steps(*case)
    print_row("job", "seconds", "more memory (MB)", header=True)
    others()
