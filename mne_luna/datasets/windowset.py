"""The prepared windows of many recordings, under one running index."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .augmentation import Examples, load_examples
from .cache import Store


@dataclass(frozen=True, eq=False)
class WindowSet:
    """Windows of one length, each in one of ``stores``."""

    stores: Sequence[Store]
    owners: np.ndarray  # each window's store
    rows: np.ndarray  # and its index there

    @classmethod
    def of(cls, stores: Sequence[Store]) -> "WindowSet":
        """Return all windows, store by store."""
        sizes = [store.n_windows for store in stores]
        rows = np.concatenate([np.arange(size) for size in sizes])
        return cls(stores, np.repeat(np.arange(len(stores)), sizes), rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "WindowSet":
        return replace(self, owners=self.owners[chosen], rows=self.rows[chosen])

    @property
    def n_samples(self) -> int:
        """The length of a window."""
        return self.stores[0].n_samples

    def by_channel_count(self) -> Iterator[tuple[Store, np.ndarray]]:
        """Yield the indices of the windows that can share a batch, with one of their stores."""
        counts = np.array([store.n_channels for store in self.stores])[self.owners]
        for count in np.unique(counts):
            indices = np.flatnonzero(counts == count)
            yield self.stores[self.owners[indices[0]]], indices

    def load(
        self, indices: np.ndarray, n_channels: int | None = None, seed: Sequence[int] = (0,)
    ) -> Examples:
        """Read windows of one channel count, whole or with so many channels at random."""
        windows = [(self.stores[self.owners[i]], int(self.rows[i])) for i in indices]
        size = n_channels or windows[0][0].n_channels, self.n_samples
        return load_examples(windows, size, 0.0, np.random.default_rng(seed))
