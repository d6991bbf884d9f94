"""Speed of the encoder and of embed(raw) beside the peer: base size, 5 s windows.

Usage: python benchmarks/embedding.py [encoder] [bfloat16] [embed]
"""

import sys
from functools import partial

import peer
import torch
from timing import DEVICE, best_setting, interleave, print_machine, print_row, simulated_raw
from torch.utils.flop_counter import FlopCounterMode

import mne_luna
from mne_luna.model import cpu
from mne_luna.model.config import SIZES
from mne_luna.model.layers import linear

ON_GPU = DEVICE.type == "cuda"
OURS = mne_luna.Luna(SIZES["base"]).to(DEVICE).eval().requires_grad_(False)
PEER = peer.encoder(SIZES["base"], DEVICE)


def peer_batches(n_channels):
    """Return the batch sizes to try; far larger ones only fall out of the cache."""
    if ON_GPU:
        return [64, 128, 256, 512]
    return [size for size in (1, 2, 4, 8, 16, 32, 64, 128) if 128 <= size * n_channels < 3000]


def in_bfloat16(job):
    """Return the job under autocast."""
    return torch.autocast(DEVICE.type, torch.bfloat16)(job)


def encoders(n_channels, n_windows):
    """Return both encoders on the same input; the peer's takes a batch size."""
    signals = torch.randn(n_windows, n_channels, 1280, device=DEVICE)
    positions = torch.randn(n_channels, 3, device=DEVICE)
    theirs = partial(peer.encode, PEER, signals, positions)
    return partial(OURS.encode, signals, positions), theirs


def at_best_batch(job, n_channels):
    """Fix the batch size at which the job is fastest."""
    return partial(job, best_setting(job, peer_batches(n_channels)))


def encoder():
    """Compare in float32, and with a pure matrix product of as many operations."""
    header = (
        "ours (windows/s)",
        "peer (best batch)",
        "ratio",
        "products alone",
        "their ratio",
    )
    print_row("channels", *header, header=True)
    x, weight = torch.randn(2, 1024, 1024, device=DEVICE)
    n_products = 32

    def products():
        if ON_GPU:
            return [linear(x, weight) for _ in range(n_products)]
        return list(cpu.map_on_cores(lambda _: linear(x, weight), range(n_products)))

    for n_channels, n_windows in ((22, 128), (64, 128), (256, 32)):
        n_windows *= 16 if ON_GPU else 1
        ours, theirs = encoders(n_channels, n_windows)
        theirs = at_best_batch(theirs, n_channels)
        t = interleave({"ours": ours, "peer": theirs, "products": products})
        with FlopCounterMode(display=False) as counter:
            encoders(n_channels, 1)[0]()
        flops = n_products * 2 * 1024**3 / t["products"]
        limit, peer_rate = flops / counter.get_total_flops(), n_windows / t["peer"]
        print_row(
            n_channels,
            f"{n_windows / t['ours']:.0f}",
            f"{peer_rate:.0f} ({theirs.args[-1]})",
            f"{t['peer'] / t['ours']:.2f}×",
            f"{limit:.0f} at {flops / 1e9:.0f} GFLOP/s",
            f"{limit / peer_rate:.2f}×",
        )


def bfloat16():
    """Compare under autocast, which a processor without bfloat16 emulates."""
    native = ON_GPU or cpu.has_bfloat16()
    header = "ours (windows/s)", "to the peer in float32", "to the peer under autocast"
    print_row("channels" if native else "channels (emulated)", *header, header=True)
    for n_channels in (22, 64, 256):
        n_windows = 2048 if ON_GPU else 64 if native else 8
        ours, theirs = encoders(n_channels, n_windows)
        sizes = peer_batches(n_channels) if native else [n_windows]
        exact, rough = at_best_batch(theirs, n_channels), in_bfloat16(theirs)
        rough = partial(rough, best_setting(rough, sizes) if native else n_windows)
        jobs = {"ours": in_bfloat16(ours), "exact": exact, "rough": rough}
        t = interleave(jobs, rounds=5 if native else 1)
        ratios = (f"{t[name] / t['ours']:.2f}×" for name in ("exact", "rough"))
        print_row(n_channels, f"{n_windows / t['ours']:.0f}", *ratios)


def embed():
    """Compare end to end on ten minutes in memory."""
    print_row("recording", "ours (s)", "MNE and peer (s)", "ratio", header=True)
    for n_channels, sfreq in ((22, 250), (64, 500)):
        raw = simulated_raw(n_channels, sfreq, 600)
        positions = torch.tensor(mne_luna.resolve_channels(raw.info).positions, device=DEVICE)
        size = at_best_batch(encoders(n_channels, 120)[1], n_channels).args[-1]
        theirs = partial(peer.embed, PEER, raw, positions, size)
        n_jobs = best_setting(theirs, [None, torch.get_num_threads()])
        ours = partial(mne_luna.embed, raw, OURS)
        t = interleave({"ours": ours, "peer": partial(theirs, n_jobs)})
        cells = f"{t['ours']:.2f}", f"{t['peer']:.2f}", f"{t['peer'] / t['ours']:.2f}×"
        print_row(f"{n_channels} channels, {sfreq} Hz", *cells)


if __name__ == "__main__":
    print_machine()
    tables = {table.__name__: table for table in (encoder, bfloat16, embed)}
    with torch.inference_mode():
        for name in sys.argv[1:] or tables:
            print(f"\n{name}\n")
            tables[name]()
