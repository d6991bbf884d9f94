"""Speed of the encoder alone, on 5 s windows, beside the peer and the matrix-product limit.

Usage: python benchmarks/encoder.py [PRECISION ...]

On the CPU, each precision that it has stands beside the peer's float32. On a GPU both sides run
under bfloat16 autocast, for base and large, and the peer is also timed compiled.
"""

import os
import sys
from functools import partial

import peer
import torch
from timing import (
    DEVICE,
    ON_GPU,
    best_setting,
    encode_on_device,
    interleave,
    print_machine,
    print_row,
)
from torch.utils.flop_counter import FlopCounterMode

import mne_luna
from mne_luna.model.config import SIZES
from mne_luna.model.layers import linear
from mne_luna.runtime.devices import REDUCED, has_arithmetic
from mne_luna.runtime.runner import Runner

N_PRODUCTS, SIDE = 32, 8192 if ON_GPU else 1024


def peer_batches(n_channels):
    """Return the batch sizes to try; far larger ones only fall out of the cache."""
    if ON_GPU:
        return [128, 256, 512]
    return [size for size in (1, 2, 4, 8, 16, 32, 64, 128) if 128 <= size * n_channels < 3000]


def runner_for(network, precision, engine):
    """Return a runner that keeps to one engine."""
    os.environ["MNE_LUNA_ENGINE"] = engine
    return Runner(network, DEVICE, precision)


def compare(size, n_channels, n_windows, precisions):
    """Print a row."""
    ours, theirs = mne_luna.Luna(SIZES[size]).to(DEVICE).eval(), peer.encoder(size)
    signals = torch.randn(n_windows, n_channels, 1280, device=DEVICE)
    positions = torch.randn(n_channels, 3, device=DEVICE)
    x = torch.randn(SIDE, SIDE, device=DEVICE, dtype=torch.bfloat16 if ON_GPU else None)
    runner = runner_for(ours, "auto", "torch")
    runners = {"torch": runner} | {
        precision: runner_for(ours, precision, "openvino") for precision in precisions
    }
    under = torch.autocast(DEVICE.type, torch.bfloat16, enabled=ON_GPU)
    encode = under(partial(peer.encode, signals=signals, positions=positions))
    batch = best_setting(lambda n: encode(theirs, batch_size=n), peer_batches(n_channels))
    spread = map if ON_GPU else runner.on_cores

    def product(_):
        with runner.computing():
            return linear(x, x).shape

    jobs = {k: partial(encode_on_device, one, signals, positions) for k, one in runners.items()}
    jobs |= {
        "peer": partial(encode, theirs, batch_size=batch),
        "products": lambda: list(spread(product, range(N_PRODUCTS))),
    }
    if ON_GPU and (size, n_channels) == ("base", 22):  # compiling takes a minute each time
        jobs["peer compiled"] = partial(encode, torch.compile(theirs), batch_size=batch)
    rates = {name: n_windows / seconds for name, seconds in interleave(jobs).items()}
    with FlopCounterMode(display=False) as counter:  # on the meta device it counts attention too
        ours.to("meta")(signals[:1].to("meta"), positions.to("meta"))
    flops = N_PRODUCTS * 2 * SIDE**3 * rates["products"] / n_windows
    limit = flops / counter.get_total_flops()
    print_row(
        f"{size}, {n_channels}",
        f"{rates['peer']:.0f} ({batch})",
        *(f"{rates[name] / rates['peer']:.2f}×" for name in runners),
        f"{limit / rates['peer']:.2f}× at {flops / 1e9:.0f} GFLOP/s",
        ", ".join(f"{name} {rate:.0f}" for name, rate in rates.items() if "compiled" in name),
    )


if __name__ == "__main__":
    print_machine()
    cases = [("base", 22, 96), ("base", 64, 96), ("base", 256, 24)]
    precisions = sys.argv[1:] or ["float32", *filter(has_arithmetic, REDUCED)]
    if ON_GPU:
        cases, precisions = [(size, n, 2048) for size in ("base", "large") for n in (22, 64)], []
    header = "the peer's windows/s (batch)", "torch", *precisions, "limit", ""
    print_row("channels", *header, header=True)
    with torch.inference_mode():
        for case in cases:
            compare(*case, precisions)
