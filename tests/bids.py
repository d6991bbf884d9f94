"""Small BIDS roots, written by hand so that tests can spoil them."""

import csv
import zlib

import edfio

from mne_luna import LunaConfig, pretrain

from .helpers import TEN_TWENTY, simulate

QUICK = {"size": LunaConfig(16, 2, 1), "window": 2, "max_steps": 3, "batch_size": 4}


def write_edf(path, names=TEN_TWENTY[:4], seconds=20, sfreq=100, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = simulate(names, seconds, sfreq, seed).get_data(units="uV")
    signals = [edfio.EdfSignal(x, sfreq, label=n) for n, x in zip(names, data, strict=True)]
    edfio.Edf(signals).write(path)
    return path


def recording(root, subject, entities="task-rest", suffix="eeg.edf"):
    return root / f"sub-{subject}" / "eeg" / f"sub-{subject}_{entities}_{suffix}"


def write_root(root, subjects=("01", "02", "03"), **options):
    for subject in subjects:
        seed = zlib.crc32(f"{root.name}/{subject}".encode())
        write_edf(recording(root, subject), seed=seed, **options)
    return root


def run(data, out, **options):
    return pretrain(data, out, **(QUICK | {"device": "cpu"} | options))


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def snapshot(root):
    """Return what any write below a folder would change, even that of a passing lock file."""
    return {path: path.lstat().st_mtime_ns for path in [root, *root.rglob("*")]}
