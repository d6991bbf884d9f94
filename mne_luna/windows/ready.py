"""Windows that are made in memory, in the form that a runner takes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..channels import Channels
from .base import Windows
from .batch import Batch


class ReadyWindows(Windows[Any]):
    """So many windows shaped like those of a batch; ``make`` gives them for each of ``blocks``."""

    def __init__(
        self,
        like: Batch,
        electrodes: Sequence[str],
        n_windows: int,
        blocks: Sequence[Any],
        make: Callable[[Any], Batch],
    ) -> None:
        self.channels = Channels(list(electrodes), like.positions[0], [], {}, [])
        self.blocks, self._make, self._like = blocks, make, like
        self.n_planned, self.onsets, self._broken = n_windows, np.zeros(n_windows), set()

    @property
    def electrodes(self) -> Sequence[str]:
        return self.channels.ch_names

    @property
    def n_samples(self) -> int:
        return self._like.signals.shape[-1]

    def prepare(self, block: Any) -> Batch:
        return self._make(block)

    def excerpt(self, picks: np.ndarray) -> np.ndarray:
        return self._like.signals[0, picks]
