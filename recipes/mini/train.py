"""The recipe of "mini": write two PhysioNet sets as BIDS roots, then pretrain on them.

Usage: python recipes/mini/train.py DATA WORK

DATA holds mne_data/ (as mne.datasets.eegbci fills it) and eegmat/. The weights end up in
WORK/any/model.safetensors. Started again, it resumes.
"""

import subprocess
import sys
from pathlib import Path

import mne_bids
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


def write_roots(data, work):
    """Write the subjects that are not held out, and return the two roots."""
    recordings = {
        "imagery": [
            (subject, {"task": "motor", "run": run}, path)
            for subject in physionet.IMAGERY_SUBJECTS
            for run, path in physionet.imagery_files(data, subject).items()
        ],
        "arithmetic": [
            (subject, {"task": task}, path)
            for subject in physionet.ARITHMETIC_SUBJECTS
            for task, path in physionet.arithmetic_files(data, subject).items()
        ],
    }
    titles = {
        "imagery": "EEG Motor Movement/Imagery",
        "arithmetic": "EEG During Mental Arithmetic Tasks",
    }
    for name, files in recordings.items():
        for subject, entities, path in files:
            # The name is in the label, as equal labels would be taken for one person.
            target = mne_bids.BIDSPath(
                f"{name}{subject:02}",
                root=work / name,
                datatype="eeg",
                suffix="eeg",
                extension=".edf",
                **entities,
            )
            if subject not in physionet.HELD_OUT[name] and not target.fpath.exists():
                mne_bids.write_raw_bids(
                    physionet.read(path), target, overwrite=True, verbose="error"
                )
        mne_bids.make_dataset_description(
            path=work / name,
            name=titles[name],
            data_license="ODC-By 1.0",
            overwrite=True,
            verbose="error",
        )
    return [work / name for name in recordings]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    data, work = map(Path, sys.argv[1:])
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command = [*torchrun, "-m", "mne_luna", "pretrain", *write_roots(data, work)]
    command += [*EVERY_STAGE.split(), "--cache-dir", work / "cache", "--resume"]
    start = ["--size", "mini"]
    for stage, options in STAGES.items():
        subprocess.run([*command, *start, *options.split(), "--out", work / stage], check=True)
        start = ["--init", work / stage / "model.safetensors"]
