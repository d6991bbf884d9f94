"""Run by torchrun: fine-tune and embed, and leave what this rank got and wrote."""

import json
import os
import sys
import time
from pathlib import Path

import mne_luna

folder = Path(sys.argv[1])
root, model, embedded = folder / "root", folder / "tiny.safetensors", set()


def note_results(event, args):
    if event == "os.rename" and str(args[1]).endswith(".npz"):
        embedded.add(str(args[1]))


sys.addaudithook(note_results)
options = {"target": "trial_type", "tmax": 1, "folds": 2, "max_passes": 2, "batch_size": 4}
found = mne_luna.finetune(root, folder / "run", model=model, device="cpu", **options)
time.sleep(os.environ["RANK"] == "1")  # ranks seldom reach a second job together
mne_luna.embed_files(root, folder / "shared", model, device="cpu")
seen = {"metrics": found.metrics, "embedded": sorted(embedded)}
(folder / f"rank{os.environ['RANK']}.json").write_text(json.dumps(seen))
