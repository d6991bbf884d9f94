"""Dividing windows into training, validation and test, so that no subject is in two of them."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..utils.checks import listing
from .windowset import WindowSet

LABELLED_SHARE = 0.2  # of the subjects
UNLABELLED_SHARE = 0.1  # of the windows
INNER_FOLDS = 5


class Split(NamedTuple):
    """Ascending indices into a set of windows."""

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Splitter:
    """Splits by subject. One subject alone is split by run if the classes allow, else in time.

    Windows without onsets may come with each one's ``rank`` in time, and with a function that tells
    which are ``sharing`` samples with some held ones.

    In time, each class is divided by itself, unless the sets must be ``unbroken``. Windows that see
    their neighbours need that, or they would meet only their own class.
    """

    def __init__(
        self,
        windows: WindowSet,
        seed: int,
        rank: np.ndarray | None = None,
        sharing: Callable[[np.ndarray], np.ndarray] | None = None,
        *,
        unbroken: bool = False,
    ) -> None:
        self._unbroken = unbroken
        self.windows, self.seed, self.everything = windows, seed, np.arange(len(windows))
        self._rank, self._sharing = self.everything if rank is None else rank, sharing
        self.by: set[str] = set()  # "person", "run" or "time", as metrics.json calls them
        # Copies of a recording are one run.
        self._runs = np.unique([entry.signals for entry in windows.entries], return_inverse=True)[1]

    def with_validation(self, rows: np.ndarray, test: np.ndarray | None = None) -> Split:
        """Return a split whose validation set is taken from these windows."""
        test = rows[:0] if test is None else test
        kept, held = self._set_aside(rows, self._hold_out(rows))
        n_classes = [len(np.unique(self.windows.strata[some])) for some in (kept, rows)]
        if self._sharing and (2 * len(kept) < len(rows) - len(held) or np.diff(n_classes)):
            return Split(rows, rows[:0], test)  # they overlap too much to hold some out
        return Split(kept, held, test)

    def with_test(self, test: np.ndarray | None = None) -> Split:
        """Return a split of all windows; ``test`` marks those to test on, by default a fifth."""
        held = self._hold_out(self.everything) if test is None else test
        return self.with_validation(*self._set_aside(self.everything, held))

    def with_folds(self, n_folds: int, dealt: np.ndarray | None = None) -> list[Split]:
        """Return a split that tests on each fold; ``dealt`` may say which each window is in."""
        dealt = self.deal(n_folds) if dealt is None else dealt
        return [self.with_test(dealt == fold) for fold in range(n_folds)]

    def following(self, sets: Sequence[str]) -> Split:
        """Return the split that names each recording's set, unless a subject is in two."""
        windows, places = self.windows, np.array([Split._fields.index(name) for name in sets])
        subjects, own = np.unique([windows.subject, places[windows.recording]], axis=1)
        for i in np.flatnonzero(np.diff(subjects) == 0):
            first, second = (Split._fields[place] for place in own[i : i + 2])
            raise ValueError(
                f"The split has subject {windows.subjects[subjects[i]]!r} in both the {first} and "
                f"the {second} set, judging by subject labels or by identical recordings. Put all "
                "of that subject's recordings in one set."
            )
        self.by.add("person")
        split = Split(*(np.flatnonzero(places[windows.recording] == place) for place in range(3)))
        return split if len(split.validation) else self.with_validation(split.training, split.test)

    def inner_folds(self, rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return masks of some windows to fit on and to hold out, for choosing settings."""
        inner, n_subjects = copy.copy(self), len(np.unique(self.windows.subject[rows]))
        inner.by = set()
        if n_subjects > 1:
            dealt = inner.deal(min(INNER_FOLDS, n_subjects), rows)
        elif len(self.windows.subjects) == 1:
            dealt = inner.deal(INNER_FOLDS, rows)
        else:
            dealt = self._in_time(deal_blocks, rows, INNER_FOLDS)
        masks = (dealt == fold for fold in np.unique(dealt))
        folds = [(np.isin(rows, self._set_aside(rows, held)[0]), held) for held in masks]
        return folds if all(fitted.sum() > 1 for fitted, _ in folds) else []

    def deal(self, n_folds: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the fold of each window, or of some."""
        from sklearn.model_selection import StratifiedGroupKFold

        rows = self.everything if rows is None else rows
        strata = self.windows.strata[rows]
        if (groups := self._groups(rows, least=n_folds)) is None:
            return self._in_time(deal_blocks, rows, n_folds)
        names, groups = np.unique(groups, return_inverse=True)
        if n_folds > len(names):
            raise ValueError(
                f"folds={n_folds} is more than the {len(names)} subjects. Use fewer folds."
            )
        # Shuffled here, as scikit-learn's own shuffling undid the stratifying before its 1.8.
        groups = np.random.default_rng(self.seed).permutation(len(names))[groups]
        # A group counts the same for each class that it has; repeats let a class have few groups.
        own, classes = np.unique([groups, strata], axis=1).repeat(n_folds, axis=1)
        folds = np.empty(len(names), int)
        for fold, (_, test) in enumerate(StratifiedGroupKFold(n_folds).split(own, classes, own)):
            folds[own[test]] = fold
        for empty in np.setdiff1d(range(n_folds), folds):  # it does not promise to fill each
            folds[np.argmax(folds == np.bincount(folds).argmax())] = empty
        return folds[groups]

    def blocks_of_time(self, rows: np.ndarray, n_blocks: int) -> np.ndarray:
        """Return which of so many consecutive blocks each of some windows is in."""
        return np.argsort(np.argsort(self._rank[rows])) * n_blocks // len(rows)

    def _groups(self, rows: np.ndarray, least: int) -> np.ndarray | None:
        """Return the subjects; for one subject the runs, if each class is in enough; else None."""
        windows = self.windows
        if len(windows.subjects) > 1:
            self.by.add("person")
            return windows.subject[rows]
        runs, strata = self._runs[windows.recording[rows]], windows.strata[rows]
        by_run = windows.label is not None and all(
            len(set(runs[strata == code])) >= least for code in np.unique(strata)
        )
        self.by.add("run" if by_run else "time")
        return runs if by_run else None

    def _hold_out(self, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.zeros(0, bool)
        groups, strata = self._groups(rows, least=2), self.windows.strata[rows]
        is_labelled = self.windows.label is not None
        share = LABELLED_SHARE if is_labelled else UNLABELLED_SHARE
        if groups is None:
            return self._in_time(hold_out_blocks, rows, share)
        return hold_out_groups(groups, strata, share, self.seed, by_size=not is_labelled)

    def _in_time(self, divide: Callable, rows: np.ndarray, amount: float) -> np.ndarray:
        order = np.argsort(self._rank[rows])
        strata = self.windows.strata[rows[order]] * (not self._unbroken)
        return divide(strata, amount)[np.argsort(order)]

    def _set_aside(self, rows: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the windows that are not held and share no sample with those, and the held."""
        windows, kept = self.windows, ~held
        if self._sharing:
            kept &= ~self._sharing(np.isin(self.everything, rows[held]))[rows]
        elif len(windows.subjects) == 1 and len(rows):
            runs = self._runs[windows.recording[rows]]
            length = windows.entries[0].conditions.duration
            kept &= ~overlapping(runs, windows.onset[rows], length, held)
        return rows[kept], rows[held]


def check_splits(windows: WindowSet, splits: Sequence[Split]) -> None:
    """Refuse a split that has nothing to test on, or a class that it cannot learn."""
    classes = windows.targets.names if windows.targets.kind == "classes" else []
    for number, split in enumerate(splits, start=1):
        where = f" in fold {number}" * (len(splits) > 1)
        trained = np.unique(windows.strata[split.training])
        if absent := [name for code, name in enumerate(classes) if code not in trained]:
            raise ValueError(
                f"The training set{where} has no window of {listing(absent)}: each class needs at "
                "least two subjects. Merge or leave out rare classes (in finetune, with "
                "classes=), or use another split. If their events are short, use shorter windows."
            )
        if not (len(trained) and len(split.test)):
            raise ValueError(
                f"There are too few subjects or windows for a training and a test set{where}: "
                "each class needs at least two subjects. Pass more data, or fewer classes=."
            )


def hold_out_groups(
    groups: np.ndarray, strata: np.ndarray, share: float, seed: int, *, by_size: bool = False
) -> np.ndarray:
    """Mark a share of each class's groups, or of their windows, but never the last group of one."""
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sizes = sizes if by_size else np.ones_like(sizes)
    has = np.zeros((len(sizes), strata.max() + 1), bool)
    has[index, strata] = True
    rarest = np.where(has, has.sum(0), np.inf).argmin(1)  # the class that each group stands for
    piles, chosen = defaultdict(list), np.zeros(len(sizes), bool)
    for group in np.random.default_rng(seed).permutation(len(sizes)):
        piles[rarest[group]].append(group)
    for pile in (some for some in piles.values() if len(some) > 1):
        room = share * sizes[pile].sum()
        for group in pile:
            if sizes[group] <= 2 * room:  # it brings the share nearer
                chosen[group], room = True, room - sizes[group]
        if not chosen[pile].any():
            chosen[min(pile, key=sizes.__getitem__)] = True
    for lost in np.flatnonzero(has.any(0) & ~has[~chosen].any(0)):
        chosen[index[strata == lost][0]] = False
    return chosen[index]


def hold_out_blocks(strata: np.ndarray, share: float) -> np.ndarray:
    """Mark the last share of each class, but never all of it."""
    place, size = _places(strata)
    return place >= np.maximum(1, size - np.maximum(1, np.rint(share * size)))


def deal_blocks(strata: np.ndarray, n_folds: int) -> np.ndarray:
    """Return each window's fold, with each class cut into consecutive blocks."""
    place, size = _places(strata)
    return place * n_folds // size


def overlapping(
    runs: np.ndarray, onsets: np.ndarray, length: float, held: np.ndarray
) -> np.ndarray:
    """Tell which other windows share a sample with a held one."""
    times = onsets + runs * (np.ptp(onsets) + 2 * length)  # runs never meet
    taken, reach = np.sort(times[held]), length - 5e-3  # neighbours meet to within rounding
    return (np.searchsorted(taken, times + reach) > np.searchsorted(taken, times - reach)) & ~held


def _places(strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each window's place in its class, and the size of that class."""
    sizes = np.bincount(strata)
    ranks = np.argsort(np.argsort(strata, kind="stable"))
    return ranks - (np.cumsum(sizes) - sizes)[strata], sizes[strata]
