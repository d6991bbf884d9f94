"""Prepared windows on disk: one entry for each recording and set of options.

An entry is a ``.json`` file, which is written last, and the ``.bin`` file that it names: the
layout, each window, then where the windows lie. That is named after its content, so that a job
still using a replaced entry fails rather than reads other data.
"""

import hashlib
import json
import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
from filelock import FileLock

from ..io import Recording
from ..io.faults import reading_faults, skipping_faults
from ..model.config import remainder
from ..utils.files import atomic_write, checksum, file_stamp, remove_leftovers, write_json
from ..windows import Batch, Conditions, Windowing, Windows

# Raise this whenever the format or the preprocessing changes.
CACHE_VERSION = 7

_CHANNEL = np.dtype([("position", "<f4", 3), ("bipolar", "<u4")])
_PLACE = np.dtype([("row", "<i8"), ("onset", "<f8"), ("stretch", "<i8")])


@dataclass(frozen=True, slots=True)
class Entry:
    """A recording's windows in the cache."""

    path: str
    shape: tuple[int, int, int]  # windows, channels, samples
    digest: str  # of the windows, to their last bit
    source: str  # of what they were made from, which no library's rounding changes
    signals: str  # the same for copies of a recording, whatever their sidecars say
    conditions: Conditions
    setup: dict[str, list[str]]
    notes: list[str]

    def read(self, index: int) -> tuple[np.ndarray, ...]:
        """Map one window, as in a batch. The file stays open only while the arrays are held."""
        with open(self.path, "rb") as file:  # noqa: PTH123 (a Path costs as much as the read)
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        layout, kind = np.frombuffer(mapped, _CHANNEL, self.shape[1]), _window_type(self.shape)
        window = np.frombuffer(mapped, kind, self.shape[0], layout.nbytes)[index]
        return window["signals"], window["scales"], layout["position"], layout["bipolar"]

    def places(self) -> np.ndarray:
        """Return each window's ``row`` among those planned, its ``onset`` and its ``stretch``."""
        offset = entry_bytes(self.shape) - self.shape[0] * _PLACE.itemsize
        return np.fromfile(self.path, _PLACE, offset=offset)


def entry_bytes(shape: tuple[int, ...]) -> int:
    """Return the size of an entry's data."""
    per_window = _window_type(shape).itemsize + _PLACE.itemsize
    return shape[1] * _CHANNEL.itemsize + shape[0] * per_window


def find_entry(folder: Path, recording: Recording, options: Windowing) -> Entry | None:
    """Return a recording's entry, if it is whole and up to date."""
    path = _location(folder, recording, options)
    try:
        about = json.loads(path.read_bytes())
        data = path.with_suffix(f".{about['digest']}.bin")
        # Any write changes the stamp, so the content need not be read on every run.
        is_whole = file_stamp(data) == about["stamp"] or checksum(data) == about["checksum"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    if not (is_whole and recording.is_unchanged(about["stamps"])):
        return None
    conditions = Conditions.from_dict(about["conditions"])
    digests = about["digest"], about["source"], about["signals"] or about["digest"]
    remarks = about["setup"], about["notes"]
    return Entry(str(data), tuple(about["shape"]), *digests, conditions, *remarks)


def make_entry(folder: Path, recording: Recording, options: Windowing) -> Entry:
    """Return a recording's entry, writing it unless another process does so first."""
    path = _location(folder, recording, options)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not (entry := find_entry(folder, recording, options)):
            _write_entry(path, recording, options)
            entry = find_entry(folder, recording, options)
    if not entry:
        raise OSError(f"{recording.name} changed while it was being read. Run the job again.")
    return entry


def _location(folder: Path, recording: Recording, options: Windowing) -> Path:
    onsets = None if options.onsets is None else options.onsets.tolist()
    with skipping_faults():
        about = recording.identity, options.describe(), onsets, options.tmin, options.bad_targets
    trims = options.trim and remainder(options.seconds) > 0
    key = hashlib.sha256(ascii([about, trims, recording.annotations]).encode()).hexdigest()
    return folder / f"v{CACHE_VERSION}" / key[:2] / f"{key[2:32]}.json"


def _window_type(shape: tuple[int, ...]) -> np.dtype:
    # Z-scores fit float16; their scales allow new derivations between channels.
    return np.dtype([("scales", "<f4", (shape[1],)), ("signals", "<f2", tuple(shape[1:]))])


def _write_entry(path: Path, recording: Recording, options: Windowing) -> None:
    stamps = recording.stamps()
    with reading_faults() as notes:
        windows = options.open(raw := recording.read_raw())
        conditions = Conditions.of(windows, around_events=options.tmin is not None)
        signals = _signature(raw)
    layout = np.empty(len(windows.channels), _CHANNEL)
    layout["position"], layout["bipolar"] = windows.channels.positions, windows.derivation.bipolar
    digest, rows, data = hashlib.sha256(layout.tobytes()), [], path.with_suffix(".bin")
    remove_leftovers(data)
    with atomic_write(data, overwrite=True) as scratch, scratch.open("wb") as file:
        file.write(layout.tobytes())
        for batch in _prepared(windows):
            records = np.empty(len(batch), _window_type(batch.signals.shape))
            records["scales"], records["signals"] = batch.scales, batch.signals
            file.write(records.view(np.uint8).data)
            digest.update(records.view(np.uint8).data)
            rows += batch.rows.tolist()
        when = windows.timeline(np.array(rows))
        file.write(np.rec.fromarrays([rows, when.onset, when.stretch], _PLACE).tobytes())
    about = {
        "shape": [len(rows), len(layout), windows.n_samples],
        "digest": digest.hexdigest()[:16],
        "source": _source(recording, raw, layout, when.onset, conditions),
        "signals": signals,
        "conditions": conditions.to_dict(),
        "stamps": recording.stamps(raw) | stamps,
        "setup": windows.setup(),
        "notes": notes,
    }
    data = data.replace(path.with_suffix(f".{about['digest']}.bin"))
    for outdated in set(path.parent.glob(f"{path.stem}.*.bin")) - {data}:
        outdated.unlink()
    write_json(path, about | {"stamp": file_stamp(data), "checksum": checksum(data)})


def _source(
    recording: Recording,
    raw: mne.io.BaseRaw,
    layout: np.ndarray,
    onsets: np.ndarray,
    conditions: Conditions,
) -> str:
    """Return a digest of a recording's files and sidecars, and of how it was cut and filtered."""
    own = [] if recording.raw else [Path(name) for name in raw.filenames if name]
    files = {path.resolve() for path in [*recording.files(), *own] if path.is_file()}
    content = recording.identity if recording.raw else "", sorted(map(checksum, files))
    cut = np.rint(1000 * np.r_[layout["position"].ravel(), onsets]).astype(int).tolist()
    return hashlib.sha256(ascii([content, cut, conditions.to_dict()]).encode()).hexdigest()[:16]


def _signature(raw: mne.io.BaseRaw) -> str | None:
    """Return a digest of when a few stretches of all channels rise and fall; None if they don't."""
    starts = np.arange(1, 4) * raw.n_times // 4
    data = np.hstack([raw.get_data(start=i, stop=i + 256, verbose="error") for i in starts])
    rises = data[:, 1:] > data[:, :-1]  # which no change of unit or of offset alters
    rows = sorted(np.packbits(row).tobytes() for row in rises if 0.1 < row.mean() < 0.9)
    return hashlib.sha256(b"".join(rows)).hexdigest()[:16] if rows else None


def _prepared(windows: Windows) -> Iterator[Batch]:
    """Yield the blocks; only faults of reading, not of writing, are reasons to skip."""
    with skipping_faults(), mne.use_log_level("error"):
        yield from windows.batches()
