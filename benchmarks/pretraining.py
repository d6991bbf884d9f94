"""Speed of a whole pretraining step beside the peer with AdamW: 5 s windows.

The size is base; on a GPU large too, and the peer is also timed compiled.

Usage: python benchmarks/pretraining.py
"""

import tempfile
from functools import lru_cache, partial
from pathlib import Path

import peer
import torch
from timing import DEVICE, ON_GPU, interleave, print_machine, print_row, simulated_raw

import mne_luna
from mne_luna.dataset.augmentation import Augmentation
from mne_luna.dataset.cache import make_entry
from mne_luna.dataset.splits import Split
from mne_luna.dataset.windowset import WindowSet
from mne_luna.io.recording import Recording
from mne_luna.model.config import SIZES
from mne_luna.model.losses import VISIBLE_WEIGHT, reconstruction_losses
from mne_luna.runtime.devices import choose_precision
from mne_luna.runtime.runner import Runner
from mne_luna.training.options import TrainingOptions
from mne_luna.training.pretraining import Pretraining
from mne_luna.training.step import Stepper
from mne_luna.windows.windowing import Windowing

BATCH_SIZE = 256 if ON_GPU else TrainingOptions.batch_size
PRECISION = choose_precision("auto", DEVICE)


def our_stepper(size, n_channels, cache):
    """Return what ``pretrain`` steps with, on a cached recording."""
    raw = simulated_raw(n_channels, 256, 5 * BATCH_SIZE)
    windows = WindowSet.of([make_entry(cache, Recording("noise", raw), Windowing())], ["1"])
    split, options = Split(*[windows.row] * 3), TrainingOptions(1e-4, batch_size=BATCH_SIZE)
    task = Pretraining(mne_luna.Luna(SIZES[size]), windows, split, Augmentation(), options, 1)
    return Stepper(task, Runner(task.model, precision=PRECISION))


def peer_step(model, optimizer, batch, piece):
    """Take a step on a batch in memory, accumulating over pieces of the given size.

    The peer does not return its attention, so it is spared the specialisation loss.
    """
    optimizer.zero_grad()
    for signals, positions, mask, rows in zip(*(x.split(piece) for x in batch), strict=True):
        with torch.autocast(DEVICE.type, torch.bfloat16, PRECISION == "bfloat16"):
            output = model(signals, mask.repeat_interleave(40, -1), positions.clone(), rows)
            masked, visible = reconstruction_losses(output, signals, mask)
        ((masked + VISIBLE_WEIGHT * visible) * len(signals) / BATCH_SIZE).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()


def compare(size, n_channels, cache):
    """Print a row. On the CPU our step includes its loading; on a GPU, only the copy to it."""
    stepper = our_stepper(size, n_channels, cache)
    load = lru_cache(stepper.load) if ON_GPU else stepper.load  # throughput.py times its loaders
    jobs = {
        "ours": lambda: stepper.step(0, load(0), 1e-4),
        "load": partial(stepper.load, 0),
    }
    pieces = []
    if n_channels <= 64:
        model = peer.network(size, 0).train()
        optimizer = torch.optim.AdamW(model.parameters(), 1e-4, (0.9, 0.98), fused=True)
        ours = stepper.runner.move(stepper.load(0)[0])
        batch = ours.signals, ours.positions, ours.mask, ours.name_rows
        pieces = [BATCH_SIZE // parts for parts in (1, 2, 4, 8)]
        jobs |= {piece: partial(peer_step, model, optimizer, batch, piece) for piece in pieces}
        if ON_GPU and (size, n_channels) == ("base", 22):  # compiling takes a minute each time
            jobs["compiled"] = partial(
                peer_step, torch.compile(model), optimizer, batch, BATCH_SIZE
            )
    t = interleave(jobs, rounds=3)
    best = min(pieces, key=t.get, default=None)
    print_row(
        f"{size}, {n_channels}",
        f"{t['ours']:.3g}",
        f"{BATCH_SIZE / t['ours']:.0f}",
        f"{100 * t['load'] / t['ours']:.1f} %",
        f"{t[best]:.3g} ({best})" if best else "",
        f"{t[best] / t['ours']:.2f}×" if best else "",
        f"{t['compiled'] / t['ours']:.2f}×" if "compiled" in t else "",
    )


if __name__ == "__main__":
    print_machine()
    print(f"{BATCH_SIZE} windows a step, in {PRECISION}\n")
    header = (
        "ours (s)",
        "windows/s",
        "loading, against that",
        "peer (s; its best piece)",
        "ratio",
        "compiled",
    )
    print_row("channels", *header, header=True)
    with tempfile.TemporaryDirectory() as folder:
        for size in ("base", "large") if ON_GPU else ("base",):
            for n_channels in (22, 64) if ON_GPU else (22, 64, 128, 256):
                compare(size, n_channels, Path(folder))
