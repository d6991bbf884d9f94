"""What the training loop needs of a task: its batches, its loss and its parameters."""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..dataset import Augmentation, Split, WindowSet
from ..dataset.sampling import Sampler
from ..model.luna import Luna
from ..windows import Batch
from .options import TrainingOptions
from .records import Progress


class Task(nn.Module):
    """Maps a batch to the mean of each of ``terms``, of which the first is minimised."""

    terms: tuple[str, ...] = ("loss",)
    validation_batch_size: int | None = None  # by default, as in training
    max_validation_batches = 10**9

    def __init__(
        self,
        model: Luna,
        windows: WindowSet,
        split: Split,
        augmentation: Augmentation,
        options: TrainingOptions,
        n_ranks: int,
    ) -> None:
        super().__init__()
        self.model, self.windows = model, windows
        self.augmentation, self.options = augmentation, options
        training, validation = (windows.by_channel_count(rows).values() for rows in split[:2])
        self.sampler = Sampler(training, options.batch_size, options.seed, n_ranks)
        size = self.validation_batch_size or options.batch_size
        self._validation = Sampler(validation, size, options.seed)
        self.n_validation_batches = min(len(self._validation), self.max_validation_batches)

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def batch(self, number: int, turn: int) -> Batch:
        """Return a training batch, always the same for the same numbers.

        The ranks wait for each other, so the batches of one ``turn`` have the same shape.
        """
        return self._load(self.sampler[number], self.augmentation, (0, number), turn)

    def validation_batch(self, number: int) -> Batch:
        """Return whole windows, always the same for the same number."""
        return self._load(self._validation[number], Augmentation(), (2, number), 0)

    def weight(self, batch: Batch) -> float:
        """Return how much each of a batch's windows counts in the gradient."""
        return 1.0

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the optimiser's groups, each with its ``share`` of the learning rate."""
        return [{"params": list(self.model.parameters()), "share": 1.0}]

    def result(self) -> Luna:
        """Return the network to keep, if training were to end now."""
        return self.model

    def is_hopeless(self, progress: Progress, share_done: float) -> bool:
        """Whether the rest of the schedule is not worth its time."""
        return False

    def _completed(self, batch: Batch, rng: np.random.Generator) -> Batch:
        return batch

    def _load(self, rows: np.ndarray, how: Augmentation, key: tuple[int, int], turn: int) -> Batch:
        rng, for_turn = (np.random.default_rng([self.options.seed, *k]) for k in (key, (1, turn)))
        whole = self.windows.entries[self.windows.recording[rows[0]]].shape
        change = partial(how.apply, shape=how.draw_shape(whole[1], whole[2], for_turn), rng=rng)
        return self._completed(how.disturbed(self.windows.load(rows, change), rng), rng)
