"""Which windows form each batch: a pure function of the seed and the batch's number.

Resuming, and sharing batches among ranks, therefore need no state.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from .cache import Entry, Store

Span = tuple[Entry, range]


class Sampler:
    """Shuffles windows into batches of one channel count, so that nothing is padded.

    Each pass has every window once. Memory does not depend on the number of windows. The
    ``n_ranks`` batches of a turn nearly always share a channel count, so that no rank waits.
    """

    def __init__(
        self,
        spans: Sequence[tuple[Store, range | np.ndarray]],
        batch_size: int,
        seed: int,
        n_ranks: int = 1,
    ) -> None:
        by_count = defaultdict(list)
        for span in spans:
            by_count[span[0].n_channels].append(span)
        self._groups = list(by_count.values())
        self._starts = [np.cumsum([0, *(len(r) for _, r in group)]) for group in self._groups]
        sizes = np.array([starts[-1] for starts in self._starts])
        counts, largest = -(-sizes // batch_size), sizes.argmax()
        counts[largest] = min(sizes[largest], counts[largest] + -counts.sum() % n_ranks)
        self._firsts = np.cumsum([0, *counts])
        self._together = 1 if len(self) % n_ranks else n_ranks
        self._seed = seed

    def __len__(self) -> int:
        """Return the number of batches in a pass."""
        return int(self._firsts[-1])

    def __getitem__(self, number: int) -> list[tuple[Store, int]]:
        lap, place = divmod(number, len(self))
        turn, rank = divmod(place, self._together)
        turn = shuffled(np.array([turn]), len(self) // self._together, (self._seed, lap, 0))[0]
        slot = turn * self._together + rank
        which = int(np.searchsorted(self._firsts, slot, "right")) - 1
        group, starts = self._groups[which], self._starts[which]
        first, last = self._firsts[which : which + 2]
        # The group's windows are shared evenly among its batches, leaving no tiny last one.
        begin, end = (np.array([slot, slot + 1]) - first) * starts[-1] // (last - first)
        windows = shuffled(np.arange(begin, end), starts[-1], (self._seed, lap, 1 + which))
        owners = np.searchsorted(starts, windows, "right") - 1
        return [
            (group[owner][0], group[owner][1][window - starts[owner]])
            for owner, window in zip(owners, windows, strict=True)
        ]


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
