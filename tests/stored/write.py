"""Write one small file or folder of each stored format, with the release that is installed.

Usage: python -m tests.stored.write /data

The folders record the path of their study, so give a neutral one. Run this before a format
changes, and keep what it writes beside the files of earlier versions.
"""

import json
import signal
import sys
from contextlib import suppress
from pathlib import Path

import torch

import mne_luna

from ..labelled import after_each_step, trials, write_trials

PRETRAINING = {"window": 2.5, "max_steps": 4, "batch_size": 4, "device": "cpu"}
FINETUNING = {"target": "trial_type", "tmax": 1.25, "folds": 2, "max_passes": 2, "device": "cpu"}


def write_study(folder):
    return write_trials(folder / "study", "123456", n=4)


def interrupt_at(step):
    steps = []

    def count(_):
        steps.append(1)
        if len(steps) == step:
            signal.raise_signal(signal.SIGINT)

    return after_each_step(count)


def main(folder):
    root, (epochs, y), cache = write_study(folder), trials(), {"cache_dir": folder / "cache"}
    torch.manual_seed(0)
    mne_luna.Luna(mne_luna.LunaConfig(16, 1, 1)).save(model := folder / "checkpoint.safetensors")
    regressor = mne_luna.LunaRegressor(model.name, frozen=True).fit(epochs, 10.0 + y)
    regressor.save(folder / "regressor.safetensors")
    transformer = mne_luna.LunaTransformer(model.name, pool=2, picks=slice(3)).fit(epochs)
    transformer.save(folder / "transformer.safetensors")
    mne_luna.embed_files(root, folder / "embedded", model.name, subjects=[1, 2])
    options = FINETUNING | cache | {"model": model.name}
    found = mne_luna.finetune(root, folder / "finetuned", frozen=True, **options)
    mne_luna.predict(found.model, root, folder / "predicted", subjects=1)
    with interrupt_at(3), suppress(KeyboardInterrupt):  # in the second fold
        mne_luna.finetune(root, folder / "paused-finetuning", **options)
    options = PRETRAINING | cache | {"init": model.name}
    mne_luna.pretrain(root, folder / "paused-pretraining", max_minutes=1e-9, **options)
    mne_luna.pretrain(root, folder / "unbroken", **options)
    expected = {
        "regressor": regressor.predict(epochs[:4]).tolist(),
        "transformer": transformer.transform(epochs[:1])[0].tolist(),
        "pretraining_log": (folder / "unbroken/log.csv").read_text(),
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
