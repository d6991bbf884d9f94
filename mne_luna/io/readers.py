"""Opening a file with the reader of MNE's that its content needs."""

import io
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ..utils.files import file_stamp
from ..windows import Instance
from .pauses import with_pauses

# In order of preference, where a BIDS recording is there in several formats.
EXTENSIONS = (".vhdr", ".edf", ".bdf", ".set", ".fif", ".cdt", ".cnt", ".gdf", ".mff", ".fif.gz",
              ".ahdr", ".lay", ".nedf", ".nxe", ".eeg", ".rec", ".mefd")  # fmt: skip
FOLDERS = (".mff", ".ds", ".mefd")  # formats whose recordings are folders

_HEADERS = {".eeg": ".vhdr", ".dat": ".vhdr", ".vmrk": ".vhdr", ".fdt": ".set", ".head": ".data"}
_NO_RECORDINGS = (".txt", ".csv", ".tsv", ".xlsx", ".xdf", ".json", ".npy", ".npz", ".zip")
_NIHON_KOHDEN = (b"EEG-", b"QI-", b"DAE-", b"JE-")
_READERS: dict[str, Any] = {
    ".data": partial(mne.io.read_raw_nicolet, ch_type="eeg"),
    ".mat": partial(mne.io.read_raw_fieldtrip, info=None),
    ".raw": mne.io.read_raw_egi,
    **{f".ns{number}": mne.io.read_raw_nsx for number in range(1, 7)},
}
_TRIAL = """import sys, mne
raw = getattr(mne.io, sys.argv[1])(sys.argv[2])
for start in range(0, raw.n_times, 2**15): raw.get_data(start=start, stop=start + 2**15)"""


def read_file(path: Path) -> Instance:
    """Open a file without loading it: as a Raw, unless it holds epochs or averages."""
    head, suffix = b"", path.suffix.lower()
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(256)
    if suffix in _HEADERS and (header := path.with_suffix(_HEADERS[suffix])).exists():
        return read_file(header)
    if kind := _edf_kind(path, head):
        return _read_edf(path, kind, is_paused=head[195:197] == b"+D")
    if suffix in _NO_RECORDINGS or (suffix == ".eeg" and not head.startswith(_NIHON_KOHDEN)):
        raise ValueError(
            "It is the data of a BrainVision recording, whose .vhdr is missing. Put the .vhdr "
            "file beside it."
            if suffix == ".eeg"
            else f"{suffix} is not a format of EEG that MNE reads. Make an mne.io.RawArray of its "
            "data, and pass that or save it as FIF."
        )
    if suffix == ".cnt" and not head.startswith((b"RIFF", b"RF64")):
        return _read_neuroscan(path)
    if reader := {".cnt": "read_raw_ant", ".mefd": "read_raw_mef"}.get(suffix):
        _try_in_another_process(reader, path, str(file_stamp(path)))
        return getattr(mne.io, reader)(path)
    if suffix in (".vhdr", ".ahdr") and suffix != path.suffix:
        return _read_under_lower_case(path)
    if re.search(r"[-_]epo\.fif(\.gz)?$", path.name, re.IGNORECASE):
        return mne.read_epochs(path, preload=False)
    if re.search(r"[-_]ave\.fif(\.gz)?$", path.name, re.IGNORECASE):
        return _as_epochs(mne.read_evokeds(path))
    try:
        return _READERS.get(suffix, mne.io.read_raw)(path)
    except TypeError:  # how MNE says that an EEGLAB file has trials
        if suffix != ".set":
            raise
        return mne.read_epochs_eeglab(path)


def as_continuous(epochs: mne.BaseEpochs) -> mne.io.BaseRaw:
    """Lay epochs end to end, with a join between them and an annotation at each one's event."""
    raw = mne.io.RawArray(np.hstack(list(epochs.get_data())), epochs.info)
    starts = np.arange(len(epochs)) * len(epochs.times) / epochs.info["sfreq"]
    names = {code: name for name, code in epochs.event_id.items()}
    texts = [names[code] for code in epochs.events[:, 2]] + ["EDGE boundary"] * len(starts[1:])
    raw.annotations.append(np.r_[starts - epochs.tmin, starts[1:]], np.zeros(len(texts)), texts)
    return raw


def _edf_kind(path: Path, head: bytes) -> str | None:
    """Return "edf" or "bdf" for a file of 16 or 24 bits, whatever its extension."""
    if head.startswith(b"\xffBIOSEMI"):
        return "bdf"
    if not (head.startswith(b"0       ") and head[252:].strip().isdigit()):
        return {".edf": "edf", ".bdf": "bdf"}.get(path.suffix.lower())
    if path.suffix.lower() != ".bdf":
        return "edf"
    # Some programs give a BDF file the header of EDF; only its size then tells.
    n_signals, n_records = int(head[252:]), int(head[236:244])
    sizes = np.fromfile(path, "S8", n_signals, offset=256 + 216 * n_signals).astype(int)
    is_narrow = path.stat().st_size == 256 * (n_signals + 1) + 2 * n_records * sizes.sum()
    return "edf" if is_narrow else "bdf"


def _read_edf(path: Path, kind: str, *, is_paused: bool) -> mne.io.BaseRaw:
    def read(encoding: str) -> mne.io.BaseRaw:
        is_misnamed = path.suffix.lower() != f".{kind}"  # then MNE takes only the content
        source = io.BytesIO(path.read_bytes()) if is_misnamed else path
        with warnings.catch_warnings():  # of what is mended here, or when windows are planned
            warnings.filterwarnings("ignore", "Channels contain different|Highpass cutoff")
            if is_paused:
                warnings.filterwarnings("ignore", r"(Omitted|Limited) \d+ annotation")
            return getattr(mne.io, f"read_raw_{kind}")(
                source, preload=is_misnamed, encoding=encoding
            )

    try:
        raw = read("utf8")
    except Exception as error:
        if not isinstance(error.__cause__, UnicodeDecodeError):
            raise
        raw = read("latin1")
    if not raw.ch_names:
        raise ValueError(
            "It has no signals. If it is a hypnogram, list it in the column 'annotations' of the "
            "labels= table."
        )
    return with_pauses(raw, path)


def _read_neuroscan(path: Path) -> mne.io.BaseRaw:
    """Many headers omit the length, from which MNE would tell the width of a sample."""
    n_channels = int(np.fromfile(path, "<u2", 1, offset=370)[0])
    if np.fromfile(path, "<u4", 1, offset=864)[0]:
        return mne.io.read_raw_cnt(path)
    words = np.fromfile(path, "<i2", 1000 * n_channels, offset=900 + 75 * n_channels)
    frames = words[: len(words) // (2 * n_channels) * 2 * n_channels].reshape(-1, n_channels, 2)
    # The upper half of a 32-bit sample hardly moves; in 16 bits it is another channel.
    lower, upper = np.abs(np.diff(frames.astype(int), axis=0)).mean((0, 1))
    return mne.io.read_raw_cnt(path, data_format="int32" if 20 * upper < lower else "int16")


def _read_under_lower_case(path: Path) -> mne.io.BaseRaw:
    with tempfile.TemporaryDirectory() as folder:
        for part in path.parent.iterdir():
            if part.stem.casefold() == path.stem.casefold():
                name = part.with_suffix(part.suffix.lower()).name if part == path else part.name
                shutil.copyfile(part, Path(folder, name))
        return mne.io.read_raw(Path(folder, path.stem + path.suffix.lower()), preload=True)


@lru_cache(maxsize=4096)
def _try_in_another_process(reader: str, path: Path, stamp: str) -> None:
    """The C libraries behind some readers end the process when they meet damage."""
    done = subprocess.run([sys.executable, "-c", _TRIAL, reader, path], capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="backslashreplace").strip().rpartition("\n")[2]
        raise ValueError(f"mne.io.{reader} failed on it: {said or 'the reader crashed'}")


def _as_epochs(evokeds: list[mne.Evoked]) -> mne.BaseEpochs:
    """Return a row for each average, named after it."""
    first, names = evokeds[0], [evoked.comment or "" for evoked in evokeds]
    event_id = {name: code for code, name in enumerate(dict.fromkeys(names), start=1)}
    events = np.array([[row, 0, event_id[name]] for row, name in enumerate(names)])
    data = np.array([evoked.data for evoked in evokeds])
    return mne.EpochsArray(data, first.info, events, first.tmin, event_id, proj=False)
