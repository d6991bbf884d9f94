"""Hours of EEG per second, end to end, and whether the model has to wait for its data.

Usage: python benchmarks/throughput.py

The size is base, with 22 channels at 250 Hz as in the paper's 21,000 hours. "Model alone" is the
same work on windows that are already on the device.
"""

import csv
import tempfile
from functools import partial
from pathlib import Path

import mne
import torch
from pretraining import BATCH_SIZE, PRECISION, our_stepper
from timing import (
    DEVICE,
    ON_GPU,
    encode_on_device,
    interleave,
    print_machine,
    print_row,
    seconds,
    simulated_raw,
    write_root,
)

import mne_luna
from mne_luna.model.config import SIZES
from mne_luna.runtime.runner import Runner

PAPER_HOURS = 21_000


def row(name, hours, whole, alone):
    """Print a row."""
    cells = (
        f"{hours / whole:.3g}",
        f"{hours / alone:.3g}",
        f"{PAPER_HOURS * whole / hours / 3600:.3g}",
    )
    print_row(name, *cells)


def embedding(hours):
    """Time ``embed`` on a Raw in memory."""
    raw, model = (
        simulated_raw(22, 250, 3600 * hours),
        mne_luna.Luna(SIZES["base"]).to(DEVICE).eval(),
    )
    signals = torch.randn(round(720 * hours), 22, 1280, device=DEVICE)
    positions = torch.randn(22, 3, device=DEVICE)
    alone = partial(encode_on_device, Runner(model, DEVICE, PRECISION), signals, positions)
    t = interleave(
        {"whole": partial(mne_luna.embed, raw, model, precision=PRECISION), "alone": alone}, 3
    )
    row("embed(raw)", hours, t["whole"], t["alone"])


def varied_shapes(n_recordings):
    """Time recordings that all differ in channels and length, twice: the first pass makes plans."""
    raws = [simulated_raw(16 + n, 250, 60 + 35 * n) for n in range(n_recordings)]
    model = mne_luna.Luna(SIZES["base"]).to(DEVICE).eval()
    embed = partial(mne_luna.embed, model=model, precision=PRECISION)
    first, again = (seconds(lambda: [*map(embed, raws)]) for _ in range(2))
    print(f"\n{n_recordings} recordings of as many shapes: {first:.2f} s, and again {again:.2f} s")


def pretraining(folder, n_steps):
    """Time ``pretrain`` by its log, past the first steps."""
    n_recordings = max(3, BATCH_SIZE // 8)
    root = write_root(folder / "root", n_recordings, 160, 22)
    options = {"max_steps": n_steps, "batch_size": BATCH_SIZE, "cache_dir": folder / "cache"}
    mne_luna.pretrain(root, folder / "run", objective="paper", **options)
    with (folder / "run/log.csv").open() as file:
        clock = [float(line["seconds"]) for line in csv.DictReader(file)]
    stepper = our_stepper("base", 22, folder / "cache")
    batches = [stepper.runner.move(batch) for batch in stepper.load(0)]
    alone = interleave({"step": partial(stepper.step, 0, batches, 1e-4)})["step"]
    row("pretrain, one pass", BATCH_SIZE / 720, (clock[-1] - clock[4]) / (n_steps - 4), alone)


if __name__ == "__main__":
    print_machine()
    mne.set_log_level("error")
    print_row("job", "hours of EEG per second", "model alone", "hours for 21,000 h", header=True)
    embedding(8 if ON_GPU else 0.5)
    with tempfile.TemporaryDirectory() as folder:
        pretraining(Path(folder), 90 if ON_GPU else 20)
    varied_shapes(24 if ON_GPU else 12)
