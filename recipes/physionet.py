"""The two PhysioNet sets that "mini" is trained and scored on."""

from pathlib import Path

import mne
import mne_bids

IMAGERY_SUBJECTS, ARITHMETIC_SUBJECTS = range(1, 19), range(16)
# These never reach pretraining, nor the choice of its settings.
HELD_OUT = {"imagery": range(13, 19), "arithmetic": range(12, 16)}


def imagery_files(data, subject):
    """Return a subject's runs of EEG Motor Movement/Imagery, by number."""
    paths = sorted(Path(data).glob(f"mne_data/**/S{subject:03}R*.edf"))
    return {int(path.stem[-2:]): path for path in paths}


def arithmetic_files(data, subject):
    """Return a subject's two recordings of EEG During Mental Arithmetic Tasks."""
    stem = Path(data) / "eegmat" / f"Subject{subject:02}"
    return {"rest": Path(f"{stem}_1.edf"), "arithmetic": Path(f"{stem}_2.edf")}


def read(path, preload=False):
    """Return a recording with its mains frequency."""
    raw = mne.io.read_raw_edf(path, preload=preload, verbose="error")
    raw.info["line_freq"] = 50 if path.parent.name == "eegmat" else 60
    return raw


def write_roots(data, work):
    """Write both sets in BIDS, and return the two roots."""
    recordings = {
        "imagery": [
            (subject, {"task": "motor", "run": run}, path)
            for subject in IMAGERY_SUBJECTS
            for run, path in imagery_files(data, subject).items()
        ],
        "arithmetic": [
            (subject, {"task": task}, path)
            for subject in ARITHMETIC_SUBJECTS
            for task, path in arithmetic_files(data, subject).items()
        ],
    }
    titles = {
        "imagery": "EEG Motor Movement/Imagery",
        "arithmetic": "EEG During Mental Arithmetic Tasks",
    }
    for name, files in recordings.items():
        for subject, entities, path in files:
            # The name is in the label, as equal labels would be taken for one subject.
            target = mne_bids.BIDSPath(
                f"{name}{subject:02}",
                root=work / name,
                datatype="eeg",
                suffix="eeg",
                extension=".edf",
                **entities,
            )
            if subject not in HELD_OUT[name] and not target.fpath.exists():
                mne_bids.write_raw_bids(read(path), target, overwrite=True, verbose="error")
        mne_bids.make_dataset_description(
            path=work / name,
            name=titles[name],
            data_license="ODC-By 1.0",
            overwrite=True,
            verbose="error",
        )
    return [work / name for name in recordings]
