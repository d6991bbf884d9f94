"""The labelled windows of a dataset, and their division into training, validation and test."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..utils.checks import listing
from . import folds
from .cache import Entry
from .labels import Labels
from .splits import merge_copies
from .windowset import WindowSet

SIDES = ("training", "validation", "test")
TRAINING, VALIDATION, TEST, UNUSED = 0, 1, 2, -1


@dataclass(frozen=True, eq=False)
class Study:
    """Every window with its label, person and time, recording by recording."""

    windows: WindowSet
    sources: list[int]  # of each of the windows' stores
    y: np.ndarray  # (n,) classes, or (n, 1) values
    people: np.ndarray
    onsets: np.ndarray
    contents: np.ndarray  # the same number for windows of recordings that are copies
    entries: list[Entry]
    labels: Labels

    @classmethod
    def of(cls, entries: Mapping[int, Entry], labels: Labels, people: Sequence[str]) -> "Study":
        """Gather the prepared recordings; people who share one are taken for one person."""
        sources = sorted(entries)
        stores = [entries[index] for index in sources]
        places = [entry.places() for entry in stores]
        values = [
            labels.values[index][some["row"] * (index in labels.cuts)]
            for index, some in zip(sources, places, strict=True)
        ]
        y, windows = np.concatenate(values), WindowSet.of(stores)
        digests = [entry.digest for entry in stores]
        who = np.array(merge_copies([people[i] for i in sources], digests))[windows.owners]
        contents = np.unique(digests, return_inverse=True)[1][windows.owners]
        onsets = np.concatenate(places)["onset"]
        y = y.astype(int) if labels.classes else y[:, None]
        return cls(windows, sources, y, who, onsets, contents, stores, labels)

    @property
    def strata(self) -> np.ndarray:
        """Each window's class, or zeros."""
        return self.y if self.y.ndim == 1 else np.zeros(len(self.y), int)

    @property
    def has_one_person(self) -> bool:
        """Whether people cannot be kept apart."""
        return bool((self.people == self.people[0]).all())


@dataclass
class Division:
    """The side of every window in each fold that is tested, and in the final model's fit."""

    study: Study
    seed: int
    folds: list[np.ndarray] = field(default_factory=list)
    final: np.ndarray | None = None  # with one fold, that fold's model is the final one
    by: set[str] = field(default_factory=set)  # "person", "run" or "time"

    @classmethod
    def of(
        cls, study: Study, n_folds: int | None, given: np.ndarray | None, seed: int
    ) -> "Division":
        """Follow the ``given`` sides, cross-validate, or else hold out a fifth for the test."""
        division, unsplit = cls(study, seed), np.full(len(study.y), TRAINING)
        if given is not None:
            division.by.add("person")
            tested = [given]
        elif n_folds:
            dealt = division._deal(n_folds)
            tested = [division._set_aside(unsplit, dealt == k, TEST) for k in range(n_folds)]
            division.final = division._with_validation(unsplit)
        else:
            tested = [division._set_aside(unsplit, division._hold_out(unsplit), TEST)]
        division.folds = [division._with_validation(sides) for sides in tested]
        return division

    @property
    def tested(self) -> np.ndarray:
        """Which windows are in the test set of some fold."""
        return np.any([sides == TEST for sides in self.folds], axis=0)

    def counts(self) -> list[list[str]]:
        """Return a table of the people, and the windows of each class, on each side."""
        study, classes = self.study, self.study.labels.classes or ["windows"]
        rows = [["", "people", *classes]]
        for number, sides in enumerate(self.folds, start=1):
            fold = f"fold {number} " * (len(self.folds) > 1)
            for code, side in enumerate(SIDES):
                counts = np.bincount(study.strata[sides == code], minlength=len(classes))
                rows.append(
                    [fold + side, *map(str, [len(set(study.people[sides == code])), *counts])]
                )
        return rows

    def digest(self) -> str:
        """Return what changes with any window, label or side."""
        digest = hashlib.sha256(repr([entry.digest for entry in self.study.entries]).encode())
        for array in (self.study.y, *self.folds):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    def check(self) -> None:
        """Refuse a fold that has nothing to test on, or a class that it cannot learn."""
        study, classes = self.study, self.study.labels.classes or []
        for number, sides in enumerate(self.folds, start=1):
            where = f" in fold {number}" if len(self.folds) > 1 else ""
            trained = set(study.strata[sides == TRAINING].tolist())
            if absent := [name for code, name in enumerate(classes) if code not in trained]:
                raise ValueError(
                    f"The training set{where} has no window of {listing(absent)}. Merge or leave "
                    "out rare classes with classes=; if their events are short, pass a shorter "
                    "window=; or use another split."
                )
            if not trained or TEST not in sides:
                raise ValueError(
                    f"There are too few people or windows for a training and a test set{where}: "
                    "each class needs at least two people. Pass more data, or fewer classes=."
                )

    def _groups(self, among: np.ndarray, least: int) -> np.ndarray | None:
        """Return the people; for one person the runs, if each class is in enough; else None."""
        study = self.study
        if not study.has_one_person:
            self.by.add("person")
            return study.people[among]
        runs, strata = study.contents[among], study.strata[among]
        by_run = all(len(set(runs[strata == code])) >= least for code in set(strata.tolist()))
        self.by.add("run" if by_run else "time")
        return runs if by_run else None

    def _hold_out(self, sides: np.ndarray) -> np.ndarray:
        among, held = sides == TRAINING, np.zeros(len(sides), bool)
        if among.any():
            groups, strata = self._groups(among, least=2), self.study.strata[among]
            if groups is None:
                held[among] = folds.hold_out_blocks(strata)
            else:
                held[among] = folds.hold_out_groups(groups, strata, self.seed)
        return held

    def _deal(self, n_folds: int) -> np.ndarray:
        strata = self.study.strata
        groups = self._groups(np.ones(len(strata), bool), least=n_folds)
        if groups is None:
            return folds.deal_blocks(strata, n_folds)
        if n_folds > (n_people := len(set(groups))):
            raise ValueError(f"folds={n_folds} is more than the {n_people} people. Pass fewer.")
        return folds.deal_groups(groups, strata, n_folds, self.seed)

    def _with_validation(self, sides: np.ndarray) -> np.ndarray:
        if VALIDATION in sides:
            return sides
        return self._set_aside(sides, self._hold_out(sides), VALIDATION)

    def _set_aside(self, sides: np.ndarray, held: np.ndarray, side: int) -> np.ndarray:
        """Move windows to a side, and drop the training windows that overlap them."""
        study, sides = self.study, np.where(held, side, sides)
        shared = folds.overlapping(study.contents, study.onsets, study.labels.window, held)
        return np.where(shared & (sides == TRAINING), UNUSED, sides)
