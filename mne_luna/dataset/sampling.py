"""Which windows form each batch: a pure function of the seed and the batch's number.

Resuming, and sharing batches among ranks, therefore need no state.
"""

from collections.abc import Iterable

import numpy as np


class Sampler:
    """Shuffles groups of windows into batches that each draw on one group, so nothing is padded.

    Each pass has every window once. The ``n_ranks`` batches of a turn are nearly always of the
    same group, so that no rank waits.
    """

    def __init__(
        self, groups: Iterable[np.ndarray], batch_size: int, seed: int, n_ranks: int = 1
    ) -> None:
        self._groups, self._seed = list(groups), seed
        sizes = np.array([len(group) for group in self._groups], int)
        counts = -(-sizes // batch_size)
        for largest in np.argsort(-sizes, kind="stable")[:1]:
            counts[largest] = min(sizes[largest], counts[largest] + -counts.sum() % n_ranks)
        self._firsts = np.cumsum([0, *counts])
        self._together = 1 if len(self) % n_ranks else n_ranks

    def __len__(self) -> int:
        """Return the number of batches in a pass."""
        return int(self._firsts[-1])

    def __getitem__(self, number: int) -> np.ndarray:
        lap, place = divmod(number, len(self))
        turn, rank = divmod(place, self._together)
        turn = shuffled(np.array([turn]), len(self) // self._together, (self._seed, lap, 0))[0]
        slot = turn * self._together + rank
        which = int(np.searchsorted(self._firsts, slot, "right")) - 1
        group, (first, last) = self._groups[which], self._firsts[which : which + 2]
        # The group's windows are shared evenly among its batches, leaving no tiny last one.
        begin, end = (np.array([slot, slot + 1]) - first) * len(group) // (last - first)
        return group[shuffled(np.arange(begin, end), len(group), (self._seed, lap, 1 + which))]


def evened_out(rows: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Repeat the windows of the smaller sources, so that each counts by the root of its size."""
    groups = [rows[source == one] for one in np.unique(source)]
    sizes = [round(np.sqrt(len(group) * max(map(len, groups)))) for group in groups]
    return np.concatenate(
        [g[np.arange(n) * len(g) // n] for g, n in zip(groups, sizes, strict=True)]
    )


def at_most(
    n_windows: int,
    strata: np.ndarray,
    seed: int,
    *,
    balanced: bool,
    runs: np.ndarray | None = None,
) -> np.ndarray:
    """Choose so many windows at random, of every class; if ``balanced``, of each about as many.

    Windows with the same number in ``runs`` are chosen together.
    """
    keys = np.random.default_rng(seed).random(len(strata))
    if balanced:
        keys *= np.bincount(strata)[strata]
    if runs is not None:
        least = np.full(runs.max() + 1, np.inf)
        np.minimum.at(least, runs, keys)
        keys = least[runs]
    keys[np.unique(strata, return_index=True)[1]] = -1
    return np.sort(np.argsort(keys)[:n_windows])


def shuffled(places: np.ndarray, n: int, seed: tuple[int, ...]) -> np.ndarray:
    """Return some places of a random permutation of ``range(n)``, without making all of it.

    A Feistel network permutes a range of 4^k numbers; what lands beyond n goes round again.
    """
    bits = np.uint64(max(2, (int(n - 1).bit_length() + 1) // 2))
    keys = np.random.SeedSequence(seed).generate_state(6, np.uint64) | np.uint64(1)
    low = np.uint64(2 ** int(bits) - 1)
    values, pending = places.astype(np.uint64), np.ones(len(places), bool)
    while pending.any():
        left, right = values[pending] >> bits, values[pending] & low
        for key in keys:
            mixed = (right + key) * key
            mixed = (mixed ^ (mixed >> np.uint64(29))) * key
            left, right = right, left ^ (mixed >> (np.uint64(64) - bits))
        values[pending] = (left << bits) | right
        pending = values >= n
    return values.astype(np.int64)
