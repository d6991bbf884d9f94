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

import numpy as np
from filelock import FileLock

from ..inputs.conditions import Conditions
from ..inputs.windows import Batch, Windows, nothing_usable
from ..utils.files import atomic_write, file_stamp, remove_leftovers
from ..utils.tables import write_json
from .sources import Source
from .survey import UnusableError, notes_from, reading_faults

# Raise this whenever the format or the preprocessing changes.
CACHE_VERSION = 2

_CHANNEL = np.dtype([("position", "<f4", 3), ("bipolar", "<u4")])
_PLACE = np.dtype([("row", "<i8"), ("onset", "<f8")])


@dataclass(frozen=True, slots=True)
class Entry:
    """A recording's windows in the cache."""

    path: str
    n_windows: int
    n_channels: int
    n_samples: int
    digest: str  # of the content, which tells a resumed run that its data are the same

    def read(self, index: int) -> tuple[np.ndarray, np.void]:
        """Map the layout and one window. The file stays open only while these are held."""
        with open(self.path, "rb") as file:  # noqa: PTH123 (a Path costs as much as the read)
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        layout = np.frombuffer(mapped, _CHANNEL, self.n_channels)
        window = _window_type(self.n_channels, self.n_samples)
        return layout, np.frombuffer(mapped, window, self.n_windows, layout.nbytes)[index]

    def places(self) -> np.ndarray:
        """Return each window's ``row`` among those planned, and its ``onset``."""
        size = entry_bytes(self.n_windows, self.n_channels, self.n_samples)
        return np.fromfile(self.path, _PLACE, offset=size - self.n_windows * _PLACE.itemsize)

    def conditions(self) -> Conditions:
        """Return the passband, reference and electrodes of the windows."""
        about = Path(self.path).with_suffix("").with_suffix(".json")
        return Conditions.from_dict(json.loads(about.read_bytes())["conditions"])


class MemoryEntry:
    """Windows in memory, read as those of an :class:`Entry` are."""

    def __init__(self, positions: np.ndarray, bipolar: np.ndarray, batch: Batch) -> None:
        self.n_windows, self.n_channels, self.n_samples = batch.signals.shape
        self._layout, self._batch = _layout(positions, bipolar), batch

    def read(self, index: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the layout and one window."""
        batch = self._batch
        return self._layout, {"scales": batch.scales[index], "signals": batch.signals[index]}


Store = Entry | MemoryEntry


def entry_bytes(n_windows: int, n_channels: int, n_samples: int) -> int:
    """Return the size of an entry's data."""
    window = _window_type(n_channels, n_samples)
    return n_channels * _CHANNEL.itemsize + n_windows * (window.itemsize + _PLACE.itemsize)


def find_entry(folder: Path, source: Source) -> tuple[Entry, list[str]] | None:
    """Return the source's entry and the notes on it, if it is whole and up to date."""
    return _read_entry(_location(folder, source), source)


def make_entry(folder: Path, source: Source) -> tuple[Entry, list[str]]:
    """Return the source's entry, writing it unless another process does so first."""
    path = _location(folder, source)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not (found := _read_entry(path, source)):
            _write_entry(path, source)
            found = _read_entry(path, source)
    if not found:
        raise OSError(f"{source.name} changed while it was being read. Run the job again.")
    return found


def _location(folder: Path, source: Source) -> Path:
    with reading_faults():
        key = source.identity()
    return folder / f"v{CACHE_VERSION}" / key[:2] / f"{key[2:32]}.json"


def _layout(positions: np.ndarray, bipolar: np.ndarray) -> np.ndarray:
    layout = np.empty(len(positions), _CHANNEL)
    layout["position"], layout["bipolar"] = positions, bipolar
    return layout


def _window_type(n_channels: int, n_samples: int) -> np.dtype:
    # Z-scores fit float16; their scales allow new derivations between channels.
    return np.dtype([("scales", "<f4", (n_channels,)), ("signals", "<f2", (n_channels, n_samples))])


def _read_entry(path: Path, source: Source) -> tuple[Entry, list[str]] | None:
    try:
        about = json.loads(path.read_bytes())
        data = path.with_suffix(f".{about['digest']}.bin")
        whole = data.stat().st_size == entry_bytes(*about["shape"])
    except (FileNotFoundError, json.JSONDecodeError):
        return None
    # A header may point to a data file of any name, which only opening it tells.
    stamps = {name: file_stamp(name) for name in about["opened"]} | source.stamps()
    if not whole or stamps != about["stamps"]:
        return None
    n_windows, n_channels, n_samples = about["shape"]
    return Entry(str(data), n_windows, n_channels, n_samples, about["digest"]), about["notes"]


def _write_entry(path: Path, source: Source) -> None:
    stamps = source.stamps()
    with reading_faults() as caught:
        raw, channels, windows = source.open()
        around_events = bool(source.cuts and source.cuts.tmin is not None)
        conditions = Conditions.of(windows, around_events=around_events)
    opened = {str(f): file_stamp(f) for f in raw.filenames if f and source.file}
    layout = _layout(channels.positions, windows.derivation.bipolar)
    digest, rows = hashlib.sha256(layout.tobytes()), []
    data = path.with_suffix(".bin")
    remove_leftovers(data)
    with atomic_write(data, overwrite=True) as scratch, scratch.open("wb") as file:
        file.write(layout.tobytes())
        for batch in _prepared(windows):
            records = np.empty(len(batch.rows), _window_type(len(channels), windows.n_samples))
            records["scales"], records["signals"] = batch.scales, batch.signals
            file.write(records.view(np.uint8).data)
            digest.update(records.view(np.uint8).data)
            rows += batch.rows.tolist()
        file.write(np.rec.fromarrays([rows, windows.onsets[rows]], _PLACE).tobytes())
    about = {
        "shape": [len(rows), len(channels), windows.n_samples],
        "digest": digest.hexdigest()[:16],
        "conditions": vars(conditions),
        "opened": list(opened),
        "stamps": opened | stamps,
        "notes": notes_from(caught),
    }
    data = data.replace(path.with_suffix(f".{about['digest']}.bin"))
    for outdated in set(path.parent.glob(f"{path.stem}.*.bin")) - {data}:
        outdated.unlink()
    write_json(path, about)


def _prepared(windows: Windows) -> Iterator[Batch]:
    """Yield the blocks; only faults of reading, not of writing, are reasons to skip."""
    n_usable, broken = 0, dict[str, None]()
    try:
        for block in windows.blocks:
            with reading_faults():
                batch = windows.prepare(block)
            n_usable += len(batch.rows)
            broken |= dict.fromkeys(batch.broken_channels)
            yield batch
    finally:
        windows.close()
    if not n_usable:
        raise UnusableError(nothing_usable(list(broken)))
