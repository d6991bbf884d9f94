"""The ``X`` of an estimator, in any of its forms, as one Epochs for each montage."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mne
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from xxhash import xxh3_64_intdigest

from ...dataset.spans import tile_stride
from ...dataset.splits import overlapping
from ...io.search import subject_in
from ...utils.checks import listing
from ...utils.helpers import chunks
from ...windows.annotations import is_break
from ...windows.epochs import event_times, surviving
from ...windows.timeline import ROUNDING, Timeline
from ...windows.windowing import fingerprint

# Cross-validation hands over each trial on its own, which would be slow to take: items with
# fewer trials than this are joined.
FEW = 16
RUN = 16  # samples, which even one coarsely digitised channel never repeats by chance


@dataclass(frozen=True, eq=False)
class Trials:
    """The trials of ``X``, regrouped."""

    parts: list[mne.BaseEpochs]
    order: np.ndarray  # where each trial of X is, once the parts' trials are concatenated
    given: Sequence[mne.BaseEpochs]  # the user's own objects; none for an array
    is_timed: bool = True  # false for an array without tmin

    @classmethod
    def of(cls, X: Any, info: mne.Info | None, tmin: float | None) -> "Trials":
        """Take Epochs, a list of Epochs, or an array with its ``info`` and ``tmin``."""
        items = [X] if isinstance(X, mne.BaseEpochs) else X
        is_list = isinstance(items, list | tuple) and len(items)
        if not (is_list and all(isinstance(item, mne.BaseEpochs) for item in items)):
            epochs = _from_array(X, info, tmin or 0.0)
            return cls([epochs], np.arange(len(epochs)), [], tmin is not None)
        given = [surviving(epochs, load=len(epochs.events) < FEW) for epochs in items]
        starts = np.cumsum([0, *map(len, given)])
        members = defaultdict(list)
        for index, epochs in enumerate(given):
            is_short = len(epochs) < FEW and epochs.preload
            kind = fingerprint(epochs.info), epochs.tmin, len(epochs.times)
            members[kind if is_short else index].append(index)
        parts = [_joined([given[i] for i in some]) for some in members.values()]
        places = [np.arange(*starts[i : i + 2]) for some in members.values() for i in some]
        return cls(parts, np.argsort(np.concatenate(places)), given)

    def __len__(self) -> int:
        return len(self.order)

    def items_by_part(self) -> np.ndarray:
        """Return how many of the user's objects each part was made of."""
        firsts = self.order[np.cumsum([0, *map(len, self.given[:-1])])]
        ends = np.cumsum([len(part) for part in self.parts])
        return np.bincount(ends.searchsorted(firsts, "right"), minlength=len(ends))

    def column(self, name: str) -> np.ndarray:
        """Return a column of the metadata."""
        tables = [epochs.metadata for epochs in self.given] or [None]
        for table in tables:
            if table is None or name not in table:
                known = "there is none" if table is None else f"that has {listing(table, 20)}"
                raise ValueError(
                    f"groups={name!r} must be a column of the Epochs' metadata, but {known}. Add "
                    "it, or give fit() an array as groups=."
                )
        return np.concatenate([table[name].to_numpy(object) for table in tables])

    def subjects(self) -> list[str] | None:
        """Return whose each trial is, if every ``info`` says."""
        labels = [subject_in(epochs.info) for epochs in self.given]
        if not (labels and all(labels)):
            return None
        return np.repeat(labels, [len(epochs) for epochs in self.given]).tolist()

    def rank_in_time(self) -> np.ndarray:
        """Return each trial's place in the order of ``X``, but within an Epochs in that of time."""
        times = [epochs.events[:, 0] for epochs in self.given] or [np.zeros(len(self))]
        return np.argsort(np.lexsort([np.concatenate(times), self._item]))

    def recordings(self) -> np.ndarray:
        """Return the Epochs that each trial is from, unless they have been taken apart."""
        return self._item * (len(self.given) < len(self))

    def sharing_samples(self, held: np.ndarray) -> np.ndarray:
        """Tell which trials have samples in common with the ``held`` ones."""
        start, contains = self._starts_inside
        # Of two that overlap, one begins inside the other.
        begun = np.bincount(start, held, contains.shape[1])
        shares = (contains @ begun > 0) | (contains.T @ held.astype(float) > 0)[start]
        # Resampling or detrending hides that, but Epochs from a Raw know their times.
        for epochs, first in zip(self.given, np.cumsum([0, *map(len, self.given)]), strict=False):
            own = slice(first, first + len(epochs))
            if isinstance(epochs, mne.Epochs) and 0 < held[own].sum() < len(epochs):
                times, length = event_times(epochs), epochs.tmax - epochs.tmin
                shares[own] |= overlapping(np.zeros(len(times)), times, length, held[own])
        return shares & ~held

    @property
    def _item(self) -> np.ndarray:
        sizes = [len(epochs) for epochs in self.given] or [len(self)]
        return np.arange(len(sizes)).repeat(sizes)

    @cached_property
    def _starts_inside(self) -> tuple[np.ndarray, sparse.csr_array]:
        """Return a number for each trial's start, and which starts lie in each trial."""
        codes, start = np.unique(self.signatures, return_inverse=True)
        tables = []
        for runs in (_codes(_changes(*block)) for block in self._blocks()):
            places = codes.searchsorted(runs).clip(max=len(codes) - 1)
            trial, time = np.nonzero((codes[places] == runs) & (runs != 0))
            cells = np.ones(len(trial)), (trial, places[trial, time])
            tables.append(sparse.csr_array(cells, (len(runs), len(codes))))
        return start, sparse.vstack(tables, "csr")[self.order]

    def stride(self) -> float | None:
        """Return the seconds between trials that were cut one after another, from 0; or None.

        Epochs remember each trial's place among those that were cut, so neither their order nor
        the choice of a subset matters.
        """
        if not self.given or any(abs(part.tmin) * part.info["sfreq"] > 0.5 for part in self.parts):
            return None
        period = 1 / self.parts[0].info["sfreq"]
        length = len(self.parts[0].times) * period
        places = np.column_stack([self._times, np.concatenate([e.selection for e in self.given])])
        steps = [np.diff(np.unique(places[rows], axis=0), axis=0) for rows in self._by_source()]
        gaps, skipped = np.abs(np.vstack(steps).T)
        return tile_stride(gaps, length, 1.5 * period, skipped - 1)

    def timeline(self, duration: float, subject: np.ndarray) -> Timeline:
        """Return when the trials lie. Any time between two of them is a gap."""
        stretch, period = np.zeros(len(self), int), 1.5 / self.parts[0].info["sfreq"]
        items = self._item
        if not self.given:
            raise ValueError(
                "context= needs the time of each trial, which an array does not have. Pass "
                "Epochs that were cut from a Raw."
            )
        for rows in self._by_source(subject):
            rows = rows[np.argsort(self._times[rows], kind="stable")]
            steps, epochs = np.diff(self._times[rows]), self.given[items[rows[0]]]
            if len(steps) and not (steps.min() > 0 and steps.max() > period):
                raise ValueError(
                    "context= needs the time of each trial, but the events of these Epochs "
                    "repeat, or are not real sample numbers. Pass one Epochs object for each "
                    "recording, with its original events."
                )
            marks = epochs.annotations or mne.Annotations([], [], [])
            joins = np.sort(marks.onset[np.fromiter(map(is_break, marks.description), bool)])
            passed = joins.searchsorted(self._times[rows] + epochs.tmin + ROUNDING)
            is_new = np.diff(passed) > 0
            stretch[rows] = rows[0] + len(self) * np.r_[0, is_new.cumsum()]
        return Timeline(stretch, self._times, duration)

    @cached_property
    def signatures(self) -> np.ndarray:
        """A code for how each trial begins, by which to know it again; 0 if it begins flat."""
        codes = [_codes(_changes(*block)[:, :RUN])[:, 0] for block in self._blocks()]
        return np.concatenate(codes)[self.order]

    def digests(self) -> list[int]:
        """Return a code for the whole of each trial, which only its copies share; 0 if flat."""
        rows = (row for block in self._blocks() for row in _changes(*block))
        codes = [xxh3_64_intdigest(row.tobytes()) * bool(row.any()) for row in rows]
        return [codes[index] for index in self.order]

    def _blocks(self) -> list[tuple[mne.BaseEpochs, np.ndarray]]:
        return [(part, rows) for part in self.parts for rows in chunks(np.arange(len(part)), 256)]

    @cached_property
    def _times(self) -> np.ndarray:
        return np.concatenate([event_times(epochs) for epochs in self.given])

    def _by_source(self, subject: np.ndarray | None = None) -> list[np.ndarray]:
        """Group the trials by recording, though cross-validation hands them over one by one."""
        keys: list[object] = []
        for index, epochs in enumerate(self.given):
            origin = len(epochs.drop_log), epochs.info["meas_date"], subject_in(epochs.info)
            keys += [origin if len(epochs) == 1 else index] * len(epochs)
        sources = defaultdict(list)
        for row, key in enumerate(keys):
            sources[key, None if subject is None else subject[row]].append(row)
        return [np.array(rows) for rows in sources.values()]


def _changes(epochs: mne.BaseEpochs, rows: np.ndarray) -> np.ndarray:
    """Return the steps from sample to sample of a mix of channels, which no baseline alters."""
    picks = mne.pick_types(epochs.info, eeg=True, csd=True)[:3] if "eeg" in epochs else [0]
    data = epochs.get_data(picks, slice(rows[0], rows[-1] + 1), verbose=False)
    return np.diff(np.einsum("ect,c->et", data, np.e ** np.arange(len(picks)))).astype(np.float32)


def _codes(changes: np.ndarray) -> np.ndarray:
    """Return a code for each run of successive changes."""
    bits = changes.view(np.uint32).astype(np.uint64)
    runs = sliding_window_view(bits, min(RUN, bits.shape[1]), 1)
    factors = np.random.SeedSequence(0).generate_state(runs.shape[-1], np.uint64)
    return np.einsum("etk,k->et", runs, factors | np.uint64(1))


def _from_array(X: Any, info: mne.Info | None, tmin: float) -> mne.BaseEpochs:
    if isinstance(
        one := X[0] if isinstance(X, list | tuple) and X else X, mne.io.BaseRaw | mne.Evoked
    ):
        raise TypeError(
            f"X must be Epochs, a list of Epochs or an array, got {type(one).__name__}. Cut a Raw "
            "with mne.Epochs or mne.make_fixed_length_epochs; a fitted model can annotate(raw)."
        )
    if not isinstance(info, mne.Info):
        raise ValueError(
            "X is not Epochs or a list of them, so the estimator needs info=epochs.info for the "
            "channel names and the sampling rate of an array. With MOABB, pass return_epochs=True "
            "to the evaluation."
        )
    data = np.asarray(X)
    if data.ndim != 3 or data.shape[1] != info["nchan"] or not data.size:
        raise ValueError(
            f"X must have shape (epochs, {info['nchan']} channels, samples) to match info, got "
            f"{data.shape}."
        )
    return mne.EpochsArray(data, info, tmin=tmin, proj=False, verbose=False)


def _joined(parts: Sequence[mne.BaseEpochs]) -> mne.BaseEpochs:
    first = parts[0]
    if len(parts) == 1:
        return first
    data = np.concatenate([part.get_data(copy=False, verbose=False) for part in parts])
    return mne.EpochsArray(data, first.info, tmin=first.tmin, proj=False, verbose=False)
