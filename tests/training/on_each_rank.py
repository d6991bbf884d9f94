"""Run by torchrun: pretrain, and leave what this rank drew, wrote and ended with."""

import hashlib
import json
import os
import sys
from pathlib import Path

import torch

import mne_luna
from mne_luna.training.optimizers import AdamW

out, *roots = map(Path, sys.argv[1:])
seen = {"windows": [], "weights": [], "written": []}


def note_windows(module, inputs):
    if getattr(module, "model", None) and module.training:
        seen["windows"].append([len(seen["weights"]), inputs[0].rows.tolist()])


def note_weights(optimizer, step=AdamW.step):
    step(optimizer)
    weights = torch.nn.utils.parameters_to_vector(optimizer.param_groups[0]["params"])
    seen["weights"].append(hashlib.sha256(weights.detach().cpu().numpy()).hexdigest())


def note_writes(event, args):
    if event == "open" and str(args[0]).startswith(str(out)) and args[2] & os.O_CREAT:
        seen["written"].append(str(args[0]))


torch.nn.modules.module.register_module_forward_pre_hook(note_windows)
AdamW.step = note_weights
sys.addaudithook(note_writes)
mne_luna.pretrain(
    roots,
    out,
    size=mne_luna.LunaConfig(16, 2, 1),
    window=2,
    batch_size=4,
    accumulate=2,
    max_steps=8,
    min_seconds=1.7,
    device=os.environ["DEVICE"],
)
mne_luna.load_model(out / "model.safetensors")
out.with_name(f"rank{os.environ['RANK']}.json").write_text(json.dumps(seen))
