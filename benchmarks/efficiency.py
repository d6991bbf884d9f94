"""The paper's efficiency claim: LUNA beside attention over all channel-patch tokens.

Usage: python benchmarks/efficiency.py FIGURE.png

The rival has LaBraM-Huge's size: 48 layers of width 800, and a token for each channel and second.
Everything is for one window in float32. FLOPs, with attention, and memory are counted on torch's
meta device; memory is the weights plus the most bytes of tensors alive at once.
"""

import sys
import weakref

import matplotlib.pyplot as plt
import numpy as np
import torch
from timing import DEVICE, interleave, print_machine, print_row
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

import mne_luna
from mne_luna.model.config import RELEASED_SIZES

RIVAL, FUSED = "all tokens", "all tokens, fused attention"
CHANNELS = [1, 4, 22, 64, 256, 1024, 2048, 4000, 8000]
SECONDS = [5, 10, 30, 60, 120]
MOST_TIMED = 1024  # channels


class AllTokens(nn.Module):
    """A plain pre-norm transformer over every channel's patches of 1 s."""

    def __init__(self, width=800, depth=48):
        super().__init__()
        self.patches = nn.Linear(256, width)
        self.attend = nn.functional.scaled_dot_product_attention
        self.layers = nn.ModuleList(
            nn.ModuleList(
                [
                    nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width)),
                    nn.Linear(width, width),
                    nn.Sequential(
                        nn.LayerNorm(width),
                        nn.Linear(width, 4 * width),
                        nn.GELU(),
                        nn.Linear(4 * width, width),
                    ),
                ]
            )
            for _ in range(depth)
        )

    def forward(self, signals, positions):
        x = self.patches(signals.reshape(len(signals), -1, 256))
        for qkv, out, mlp in self.layers:
            heads = self.attend(*qkv(x).unflatten(-1, (3, 16, -1)).permute(2, 0, 3, 1, 4))
            x = x + out(heads.transpose(1, 2).flatten(2))
            x = x + mlp(x)
        return x


class LiveBytes(TorchDispatchMode):
    """Follows the bytes of the tensors that operators make, until they are freed."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak = {}, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        for tensor in tree_leaves(result) if not operator.is_view else ():
            if (
                torch.is_tensor(tensor)
                and id(storage := tensor.untyped_storage()) not in self.alive
            ):
                self.alive[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.alive.pop, id(storage))
        self.peak = max(self.peak, sum(self.alive.values()))
        return result


def build(name, device):
    """Return a model without heads."""
    with torch.device(device):
        if name in RELEASED_SIZES:
            model = mne_luna.Luna(RELEASED_SIZES[name])
            model.decoder = None
        else:
            model = AllTokens()
    if name == FUSED:  # a fused kernel holds only its output; this stands in for counting memory
        model.attend = lambda q, k, v: q.clone()
    return model.to(device).eval().requires_grad_(False)


@torch.no_grad()
def measure(name, shapes):
    """Return the FLOPs, bytes and seconds for each (channels, seconds), with NaN if not taken."""
    counted, timed, rows = build(name, "meta"), name != FUSED and build(name, DEVICE), []
    weights = sum(parameter.nbytes for parameter in counted.parameters())
    for n_channels, seconds in shapes:
        inputs = torch.randn(1, n_channels, 256 * seconds), torch.randn(n_channels, 3)
        with FlopCounterMode(display=False) as flops:
            counted(*(x.to("meta") for x in inputs))
        with LiveBytes() as memory:
            counted(*(x.to("meta") for x in inputs))
        total, time = flops.get_total_flops(), np.nan
        if timed and n_channels <= MOST_TIMED:
            job = {name: lambda inputs=inputs: timed(*(x.to(DEVICE) for x in inputs))}
            is_quick = total < 5e10 or DEVICE.type == "cuda"
            time = interleave(job, 3 if is_quick else 1, warm_up=is_quick)[name]
        rows.append((total if timed else np.nan, weights + memory.peak, time))
    return np.array(rows)


def first_reaching(ratios, goal):
    """Return the channel count at which a ratio reaches the goal, interpolating the logarithms."""
    if ratios.max() < goal:
        return f"never (at most {ratios.max():.0f}×)"
    if ratios[0] >= goal:
        return "from 1"
    after = np.argmax(ratios >= goal)
    ends = np.log([ratios[after - 1 : after + 1], CHANNELS[after - 1 : after + 1]])
    return f"from about {float(f'{np.exp(np.interp(np.log(goal), *ends)):.2g}'):,.0f}"


def draw(by_channels, by_seconds, fname):
    """Save a panel for each cost against channels, and against duration."""
    figure, grid = plt.subplots(2, 3, figsize=(11, 6.4), layout="constrained")
    sweeps = (
        (CHANNELS, by_channels, "channels, for 5 s"),
        (SECONDS, by_seconds, "seconds, for 22 channels"),
    )
    for panels, (x, results, label) in zip(grid, sweeps, strict=True):
        for column, (unit, scale) in enumerate([("GFLOP", 1e9), ("peak MB", 1e6), ("seconds", 1)]):
            for (name, rows), style in zip(
                results.items(), ["C0.-", "C1.-", "C2.-", "k.-", "k.:"], strict=True
            ):
                panels[column].loglog(x, rows[:, column] / scale, style, label=name)
            panels[column].set(xlabel=label, ylabel=unit)
            if x is SECONDS:
                panels[column].set_xticks(x, x)
                panels[column].set_xticks([], minor=True)
    figure.legend(
        *grid[0, 1].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(fname, dpi=100)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print_machine()
    shapes = [(n, 5) for n in CHANNELS] + [(22, seconds) for seconds in SECONDS]
    results = {name: measure(name, shapes) for name in (*RELEASED_SIZES, RIVAL, FUSED)}
    by_channels = {name: rows[: len(CHANNELS)] for name, rows in results.items()}
    draw(by_channels, {name: rows[len(CHANNELS) :] for name, rows in results.items()}, sys.argv[1])
    print_row("channels", *(f"{name}: GFLOP, MB, s" for name in results), header=True)
    for row, n_channels in enumerate(CHANNELS):
        costs = (rows[row] / [1e9, 1e6, 1] for rows in by_channels.values())
        print_row(n_channels, *("{:.3g}, {:.0f}, {:.3g}".format(*cost) for cost in costs))
    print()
    print_row(
        "size",
        "300× fewer FLOPs",
        "10× less memory",
        "10× less, beside fused attention",
        header=True,
    )
    for size in RELEASED_SIZES:
        claims = (RIVAL, 0, 300), (RIVAL, 1, 10), (FUSED, 1, 10)
        ratios = [(by_channels[r][:, c] / by_channels[size][:, c], goal) for r, c, goal in claims]
        print_row(size, *(first_reaching(*pair) for pair in ratios))
