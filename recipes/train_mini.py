"""The recipe of "mini": write two PhysioNet sets as BIDS roots, then pretrain on them.

Usage: python recipes/train_mini.py DATA WORK

DATA holds mne_data/ (as mne.datasets.eegbci fills it) and eegmat/. The weights end up in
WORK/any/model.safetensors. Started again, it resumes.
"""

import subprocess
import sys
from pathlib import Path

import physionet

EVERY_STAGE = "--batch-size 16 --dropout 0 --validate-every 1000 --seed 0 --device cpu"
STAGES = {
    # The queries learn to tell places apart far sooner on well-covered heads.
    "dense": "--window 5 --min-seconds 1.5 --min-channels 12 --bipolar 0.05 "
    "--learning-rate 2e-3 --max-steps 4000",
    # Then every shape that the model is to serve.
    "any": "--window 30 --min-seconds 1 --min-channels 1 --bipolar 0.2 "
    "--learning-rate 1.5e-3 --warmup 0.03 --max-steps 15000",
}


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    data, work = map(Path, sys.argv[1:])
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command = [*torchrun, "-m", "mne_luna", "pretrain", *physionet.write_roots(data, work)]
    command += [*EVERY_STAGE.split(), "--cache-dir", work / "cache", "--resume"]
    start = ["--size", "mini"]
    for stage, options in STAGES.items():
        subprocess.run([*command, *start, *options.split(), "--out", work / stage], check=True)
        start = ["--init", work / stage / "model.safetensors"]
