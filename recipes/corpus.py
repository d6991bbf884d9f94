"""Convert public EEG from its publishers' formats to folders that mne-luna takes.

Usage: python recipes/corpus.py DOWNLOADS OUT [SET ...]

DOWNLOADS has a folder for each set; doc/benchmark.md says where to get them. Each set becomes
OUT/SET with FIF files and a labels.csv, for the benchmark, ``finetune`` and ``pretrain``.
"""

import csv
import re
import sys
from collections import defaultdict
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from scipy.io import loadmat

EMOTIV = "AF3 AF4 F3 F4 F7 F8 FC5 FC6 O1 O2 P7 P8 T7 T8".split()  # noqa: SIM905
STRESS = (  # noqa: SIM905
    "Cz Fz Fp1 F7 F3 FC1 C3 FC5 FT9 T7 CP5 CP1 P3 P7 PO9 O1 Pz Oz O2 PO10 P8 P4 CP2 CP6 T8 FT10 "
    "FC6 C4 FC2 F4 F8 Fp2"
).split()
STAGES = {5: "W", 4: "REM", 3: "N1", 2: "N2", 1: "N3", 0: "N3"}


def from_microvolts(table, names, sfreq):
    """Return a Raw of (samples, channels)."""
    return mne.io.RawArray(1e-6 * np.asarray(table, float).T, mne.create_info(names, sfreq, "eeg"))


def eegmmidb(folder):
    """EEG Motor Movement/Imagery. In runs 3, 4, 7, 8, 11 and 12, T1 is the left fist."""
    for path in sorted(folder.rglob("S???R??.edf")):
        raw = mne.io.read_raw_edf(path)
        raw.info["line_freq"] = 60
        yield path.stem, raw, {"subject": path.stem[:4], "run": int(path.stem[-2:])}


def eegmat(folder):
    """EEG During Mental Arithmetic Tasks."""
    for path in sorted(folder.glob("Subject*.edf")):
        subject, number = path.stem.split("_")
        task = "rest" if number == "1" else "arithmetic"
        yield path.stem, mne.io.read_raw_edf(path), {"subject": subject, "task": task}


def dementia(folder):
    """The cleaned derivative of OpenNeuro's ds004504, whole or cut into numbered chunks."""
    for row in pd.read_csv(next(folder.rglob("participants.tsv")), sep="\t").itertuples():
        paths = [*folder.glob(f"derivatives/{row.participant_id}/eeg/*.set")] or sorted(
            folder.glob(f"{row.participant_id}_*chunk*.set"),
            key=lambda path: int(path.stem.rpartition("_")[2]),
        )
        first, *rest = (mne.io.read_raw_eeglab(path, preload=True) for path in paths)
        # A chunk starts on the last sample of the one before.
        data = np.hstack([first.get_data(), *(raw.get_data()[:, 1:] for raw in rest)])
        raw = mne.io.RawArray(data, mne.create_info(first.ch_names, first.info["sfreq"], "eeg"))
        labels = {"diagnosis": row.Group, "age": row.Age, "mmse": row.MMSE}
        yield row.participant_id, raw, {"subject": row.participant_id, **labels}


def depression(folder):
    """Mumtaz's recordings with eyes open and closed, each once though some are there twice."""
    seen = set()
    for path in sorted(folder.glob("*.edf")):
        if match := re.search(r"(H|MDD) *S(\d+) *(EO|EC)$", path.stem):
            raw, (group, number, eyes) = mne.io.read_raw_edf(path), match.groups()
            if (signals := raw.get_data(0, stop=2560).tobytes()) not in seen:
                seen.add(signals)
                labels = {"diagnosis": group, "eyes": "open" if eyes == "EO" else "closed"}
                yield path.stem, raw, {"subject": group + number, **labels}


def epilepsy(folder):
    """The Guinea-Bissau part of van Hees et al."""
    table = pd.read_csv(next(folder.rglob("metadata_guineabissau.csv")))
    for number, group in zip(table["subject.id"], table["Group"], strict=True):
        values = pd.read_csv(next(folder.rglob(f"signal-{number}.csv.gz")), usecols=EMOTIV)
        raw = from_microvolts(values[EMOTIV], EMOTIV, 128)
        yield f"signal-{number}", raw, {"subject": number, "diagnosis": group}


def muse(folder):
    """The examples of eeg-notebooks. An id need not be the same subject in two tasks."""
    for run, path in enumerate(sorted(folder.glob("*/*/subject*/*/*.csv"))):
        sense, task, subject = path.relative_to(folder).parts[:3]
        table, names = pd.read_csv(path), ["TP9", "AF7", "AF8", "TP10"]
        if len(table) < 2560 or not set(names) <= set(table):
            continue
        raw = from_microvolts(table[names], names, 256)
        markers = pd.to_numeric(table.iloc[:, -1], errors="coerce").fillna(0).to_numpy(int)
        if table.columns[-1].startswith("Marker") and len(at := np.flatnonzero(markers)):
            raw.set_annotations(mne.Annotations(at / 256, 0, markers[at].astype(str)))
        yield f"{subject}-{run}", raw, {"subject": subject, "task": sense + task, "run": run}


def ssvep(folder):
    """The exoskeleton recordings of Kalunga et al., whose values are in millivolts."""
    names = {1: "rest", 2: "13 Hz", 3: "21 Hz", 4: "17 Hz"}
    for run, path in enumerate(sorted(folder.glob("subject*/*_raw.fif"))):
        raw = mne.io.read_raw_fif(path, preload=True).apply_function(lambda x: 1e-3 * x)
        events = mne.read_events(str(path).replace("_raw.fif", "-eve.fif"))
        marks = mne.annotations_from_events(events, raw.info["sfreq"], names, raw.first_samp)
        subject = path.parent.name
        yield f"{subject}-{run}", raw.set_annotations(marks), {"subject": subject, "run": run}


def relaxation(folder):
    """Albasri's recordings, which have no labels to learn."""
    for path in sorted(folder.rglob("S*E*.edf")):
        yield path.stem, mne.io.read_raw_edf(path, include=EMOTIV), {"subject": path.stem[:4]}


def stress(folder):
    """The cleaned recordings of SAM 40."""
    for path in sorted(folder.rglob("*_sub_*_trial*.mat")):
        task, subject = re.match(r"(.*)_sub_(\d+)", path.stem).groups()
        if (data := loadmat(path).get("Clean_data")) is not None:
            yield (
                path.stem,
                from_microvolts(data.T, STRESS, 128),
                {"subject": subject, "task": task},
            )


def sleep(folder):
    """DREAMS Sleep Spindles: 30 minutes each. Its licence forbids sharing what is made from it."""
    for path in sorted(folder.glob("excerpt?.txt")):
        values = np.loadtxt(path, skiprows=1)
        channel = path.read_text().partition("\n")[0].strip("[] \r")
        raw = from_microvolts(values[:, None], [channel], round(len(values) / 1800))
        codes = np.loadtxt(path.with_name(f"Hypnogram_{path.name}"), int, skiprows=1)
        at = np.flatnonzero(np.isin(codes, list(STAGES)))
        raw.set_annotations(mne.Annotations(5 * at, 5, [STAGES[code] for code in codes[at]]))
        yield path.stem, raw, {"subject": path.stem}


CONVERTERS = (eegmmidb, eegmat, dementia, depression, epilepsy, muse, ssvep, relaxation, stress)
SETS = {convert.__name__: convert for convert in (*CONVERTERS, sleep)}


def convert(downloads, out, name):
    """Write a set unless that has been done, and return its folder."""
    folder, columns = Path(out) / name, defaultdict(list)
    if not (folder / "labels.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with mne.use_log_level("error"):
            for stem, raw, labels in SETS[name](Path(downloads) / name):
                raw.save(folder / f"{stem}_raw.fif", overwrite=True)
                for column, value in ({"file": f"{stem}_raw.fif"} | labels).items():
                    columns[column].append(value)
        if not columns:
            raise FileNotFoundError(f"{Path(downloads) / name} has no recordings of that set.")
        pd.DataFrame(columns).to_csv(folder / "labels.csv", index=False)
    return folder


def recordings(folder):
    """Yield each row of a converted set's table, with its Raw."""
    with (folder / "labels.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            yield row, mne.io.read_raw_fif(folder / row["file"], verbose="error")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for name in sys.argv[3:] or SETS:
        print(convert(sys.argv[1], sys.argv[2], name))
