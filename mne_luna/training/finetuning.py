"""The fine-tuning task: predict each window's label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..datasets.augmentation import Augmentation
from ..datasets.sampling import Sampler
from ..datasets.windowset import WindowSet
from ..model.config import SIZES
from ..model.luna import Luna
from .settings import Tuning
from .step import Batch
from .targets import Targets


@dataclass(frozen=True, eq=False)
class Labelled:
    """Windows, and the label of each."""

    windows: WindowSet
    y: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, chosen: np.ndarray) -> "Labelled":
        return Labelled(self.windows[chosen], self.y[chosen])


class Objective(nn.Module):
    """The loss of the model's outputs."""

    def __init__(self, model: Luna, targets: Targets) -> None:
        super().__init__()
        self.model, self.targets = model, targets

    def forward(self, signals: Tensor, positions: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        outputs = self.model.classify(signals, positions).float()
        return self.targets.loss(outputs, y, weights)[None]


class Finetuning:
    """Batches of labelled windows; those for training have a random subset of the channels."""

    terms: tuple[str, ...] = ("loss",)

    def __init__(
        self,
        model: Luna,
        targets: Targets,
        training: Labelled,
        validation: Labelled,
        tuning: Tuning,
        n_ranks: int,
    ) -> None:
        self.model, self._tuning = model, tuning
        self.module: nn.Module = Objective(model, targets)
        self._training = _Batches(training, targets, tuning, n_ranks)
        self._validation = _Batches(validation, targets, tuning, 1) if len(validation) else None
        self.n_batches = len(self._training.sampler)
        self.n_validation_batches = len(self._validation.sampler) if self._validation else 0
        model.mask_token.requires_grad_(False)
        model.set_dropout(0.0)
        usual = 0.2 if model.config.depth >= SIZES["huge"].depth else 0.1
        for block in model.blocks:
            block.drop_path = usual if tuning.drop_path is None else tuning.drop_path  # type: ignore[assignment]

    def batch(self, number: int, turn: int) -> Batch:
        return self._training.load(number, Augmentation(self._tuning.min_channels), turn)

    def validation_batch(self, number: int) -> Batch:
        assert self._validation
        return self._validation.load(number, Augmentation(), 0)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Slow each block by ``layer_decay`` against the next, and the first stages once more."""
        config, decay = self.model.config, self._tuning.layer_decay
        if decay is None:
            decay = 0.5 if config.depth == SIZES["base"].depth else 0.8
        groups: dict[int, list[Tensor]] = {}
        for name, parameter in self.model.named_parameters():
            stage, _, rest = name.partition(".")
            below = 0 if stage in ("norm", "classifier", "readout") else config.depth + 1
            if stage == "blocks":
                below = config.depth - int(rest.partition(".")[0])
            groups.setdefault(below, []).append(parameter)
        return [{"params": some, "rate_share": decay**below} for below, some in groups.items()]

    def weight(self, batch: Batch) -> float:
        return 1.0


class _Batches:
    def __init__(self, data: Labelled, targets: Targets, tuning: Tuning, n_ranks: int) -> None:
        self._windows, self._seed = data.windows, tuning.seed
        self._y = targets.encode(data.y)
        self._weights = targets.weights(data.y, balanced=bool(tuning.class_weight))
        spans = list(data.windows.by_channel_count())
        self.sampler = Sampler(spans, tuning.batch_size, tuning.seed, n_ranks)

    def load(self, number: int, augmentation: Augmentation, turn: int) -> Batch:
        drawn = self.sampler[number]
        indices = np.array([index for _, index in drawn])
        shape = augmentation.draw_shape(drawn[0][0], np.random.default_rng([self._seed, 1, turn]))
        signals, positions, _ = self._windows.load(indices, shape[0], (self._seed, 0, number))
        arrays = signals, positions, self._y[indices], self._weights[indices]
        return tuple(map(torch.from_numpy, arrays))
