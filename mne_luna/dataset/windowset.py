"""The prepared windows of many recordings, with one table that says what each is."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..windows import Conditions
from ..windows.batch import Batch, standardise
from ..windows.timeline import Timeline
from .augmentation import Window
from .cache import Entry
from .subjects import joined_by_copies

_TYPES = np.float32, np.float32, np.float32, bool  # of a window's arrays


class MemoryEntry:
    """Windows in memory, read as those of an :class:`Entry` are."""

    digest = source = signals = ""

    def __init__(self, batch: Batch, conditions: Conditions, setup: dict[str, list[str]]) -> None:
        self.shape, self.conditions, self.setup = batch.signals.shape, conditions, setup
        self._arrays = batch.signals, batch.scales, batch.positions, batch.bipolar

    def read(self, index: int) -> Window:
        """Return one window."""
        return tuple(x[index] for x in self._arrays)


@dataclass(frozen=True, eq=False)
class WindowSet:
    """Windows of one length. From ``recording`` to ``label``, the fields are a table's columns."""

    entries: Sequence[Any]  # an Entry, or a MemoryEntry, for each recording
    subjects: Sequence[str]
    recording: np.ndarray  # an index into entries
    row: np.ndarray  # the window's index in its entry
    subject: np.ndarray  # an index into subjects
    onset: np.ndarray  # in seconds; NaN if unknown
    label: Any = None  # (n,) classes, (n, labels) zeros and ones, or (n, values)
    targets: Any = None  # the Targets that say which of those
    weight: np.ndarray | None = None  # how much each window counts, if the user says
    stretch: Any = None  # as in a Timeline

    @classmethod
    def of(cls, entries: Sequence[Entry], subjects: Sequence[str]) -> "WindowSet":
        """Return all windows of the cached recordings. Those who share one are one subject."""
        digests = zip(*((entry.signals, entry.digest) for entry in entries), strict=True)
        names, codes = np.unique(joined_by_copies(subjects, *digests), return_inverse=True)
        recording, row = rows_of(entries)
        places = np.concatenate([entry.places() for entry in entries])
        table = recording, row, codes.astype("i4")[recording], places["onset"]
        stretch = places["stretch"] * len(entries) + recording
        return cls(entries, names.tolist(), *table, stretch=stretch)

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, rows: np.ndarray) -> "WindowSet":
        columns = "recording", "row", "subject", "onset", "label", "weight", "stretch"
        own = {name: x[rows] for name in columns if (x := getattr(self, name)) is not None}
        return replace(self, **own)

    @property
    def n_samples(self) -> int:
        """The length of a window."""
        return self.entries[0].shape[2]

    @cached_property
    def conditions(self) -> Conditions:
        """What the windows have in common."""
        return Conditions.common([entry.conditions for entry in self.entries])

    @cached_property
    def timeline(self) -> Timeline:
        """When the windows lie; if that is unknown, each stands alone."""
        stretch = np.arange(len(self)) if self.stretch is None else self.stretch
        return Timeline(stretch, np.nan_to_num(self.onset), self.conditions.duration)

    @cached_property
    def strata(self) -> np.ndarray:
        """What a split should spread evenly: each window's class, or its rarest label."""
        if (y := self.label) is None or y.dtype.kind == "f":
            return np.zeros(len(self), np.int8)
        return y if y.ndim == 1 else y.any(1) * (np.where(y, y.sum(0), np.inf).argmin(1) + 1)

    def conditions_of(self, rows: np.ndarray) -> Conditions:
        """Return the conditions, with just the electrodes that some windows have."""
        entries = (self.entries[index] for index in np.unique(self.recording[rows]))
        names = dict.fromkeys(name for entry in entries for name in entry.conditions.electrodes)
        return replace(self.conditions, electrodes=tuple(names))

    def label_is_constant_in(self, unit: np.ndarray) -> np.ndarray:
        """Tell of each subject or recording, given for each window, whether it has one label."""
        _, first, index = np.unique(unit, return_index=True, return_inverse=True)
        differs = (self.label != self.label[first][index]).reshape(len(self), -1).any(1)
        return np.bincount(index, differs) == 0

    @cached_property
    def has_label_of_subjects(self) -> bool:
        """Whether most subjects have only one value of the label."""
        return bool(self.label_is_constant_in(self.subject).mean() > 0.5)

    def weights(self, rows: np.ndarray, *, balanced: bool) -> np.ndarray:
        """Return how much each entry of some windows' labels counts; 1 on average."""
        weights = self.targets.weights(self.label[rows], balanced=balanced)
        if self.weight is None or not self.weight[rows].any():
            return weights * (self.weight is None)
        weights = (weights.T * self.weight[rows]).T
        return (weights / weights.mean()).astype(np.float32)

    def digests(self, splits: Sequence[Sequence[np.ndarray]]) -> tuple[str, str]:
        """Return what changes with any window, its label or its set. Stored runs hold these.

        The first goes by the windows' bits, and the second by the files that they are from.
        """
        bits, sources = zip(*((entry.digest, entry.source) for entry in self.entries), strict=True)
        return self._digest(list(bits), splits), self._digest(list(sources), splits)

    def _digest(self, names: list[str], splits: Sequence[Sequence[np.ndarray]]) -> str:
        def span(rows: np.ndarray) -> tuple[str, range]:
            first, last = self.row[rows[[0, -1]]].tolist()
            return names[self.recording[rows[0]]], range(first, last + 1)

        if self.label is None:
            spans = [[span(own) for own in self.by_recording(s)] for s in splits[0][:2]]
            return hashlib.sha256(repr(spans).encode()).hexdigest()[:16]
        sets = np.full((len(splits), len(self)), -1)
        for row, split in zip(sets, splits, strict=True):
            for code, rows in enumerate(split):
                row[rows] = code
        content = repr(names).encode() + self.label.tobytes() + sets.tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    def by_recording(self, rows: np.ndarray) -> list[np.ndarray]:
        """Cut ascending windows wherever the recording changes."""
        return np.split(rows, np.flatnonzero(np.diff(self.recording[rows], prepend=-1)))[1:]

    def by_channel_count(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        """Group some windows into those that can share a batch."""
        counts = np.array([entry.shape[1] for entry in self.entries], "i2")[self.recording[rows]]
        firsts = np.sort(np.unique(counts, return_index=True)[1])
        return {int(count): rows[counts == count] for count in counts[firsts]}

    def load(self, rows: np.ndarray, change: Callable[[Window], Window] | None = None) -> Batch:
        """Read windows of one channel count, perhaps changing each."""
        arrays: list[np.ndarray] = []
        for place, index in enumerate(rows.tolist()):
            window = self.entries[self.recording[index]].read(self.row[index])
            window = change(window) if change else window
            kinds = zip(window, _TYPES, strict=True)
            arrays = arrays or [np.empty((len(rows), *x.shape), kind) for x, kind in kinds]
            for array, x in zip(arrays, window, strict=True):
                array[place] = x
        signals, scales, positions, bipolar = arrays
        return Batch(rows, signals, scales * standardise(signals), positions, bipolar)


def rows_of(entries: Sequence[Entry | MemoryEntry]) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``recording`` and ``row`` columns of all windows, entry by entry."""
    sizes = [entry.shape[0] for entry in entries]
    rows = np.concatenate([np.arange(size, dtype="i4") for size in sizes])
    return np.arange(len(entries), dtype="i4").repeat(sizes), rows
