"""Run by torchrun: pretrain, and leave what this rank drew, wrote and ended with."""

import hashlib
import json
import os
import sys
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import mne_luna
from mne_luna.datasets.sampling import Sampler
from mne_luna.model import passes

out, *roots = map(Path, sys.argv[1:])
seen = {"windows": [], "weights": [], "written": []}
draw = Sampler.__getitem__


def noting_windows(sampler, number):
    windows = draw(sampler, number)
    if len(sampler) > 4 and number < len(sampler):  # the first pass of training
        seen["windows"] += [f"{entry.path} {index}" for entry, index in windows]
    return windows


def note_weights(optimizer, args, kwargs):
    weights = torch.nn.utils.parameters_to_vector(optimizer.param_groups[0]["params"])
    seen["weights"].append(hashlib.sha256(weights.detach().cpu().numpy()).hexdigest())


def note_writes(event, args):
    if event == "open" and str(args[0]).startswith(str(out)) and args[2] & os.O_CREAT:
        seen["written"].append(str(args[0]))


passes.LIMITS["cpu"] = (24, 100)  # so that the ranks cut their batches into unequal pieces
Sampler.__getitem__ = noting_windows
register_optimizer_step_post_hook(note_weights)
sys.addaudithook(note_writes)
mne_luna.pretrain(
    roots,
    out,
    size=mne_luna.LunaConfig(16, 2, 1),
    window=2,
    batch_size=4,
    accumulate=2,
    max_steps=8,
    min_seconds=0.5,
    device=os.environ["DEVICE"],
)
mne_luna.load_model(out / "model.safetensors")
out.with_name(f"rank{os.environ['RANK']}.json").write_text(json.dumps(seen))
