"""The fine-tuning task: predict each window's label."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..dataset import Augmentation, Split, WindowSet
from ..model.config import SIZES
from ..model.losses import supervised_loss
from ..model.luna import Luna
from ..windows import Batch
from .options import FinetuningOptions
from .task import Task


class Finetuning(Task):
    """The loss of the model's outputs; training batches have a random subset of the channels."""

    def __init__(
        self, model: Luna, windows: WindowSet, split: Split, options: FinetuningOptions, ranks: int
    ) -> None:
        augmentation = Augmentation(options.min_channels)
        super().__init__(model, windows, split, augmentation, options.training(), ranks)
        targets, self._decay, y = windows.targets, options.layer_decay, windows.label
        self._y, self._weights = targets.encode(y), np.zeros(y.shape, np.float32)
        for rows in split[:2]:
            self._weights[rows] = windows.weights(rows, balanced=bool(options.class_weight))
        model.mask_token.requires_grad_(False)
        model.set_dropout(0.0)
        usual = 0.2 if model.config.depth >= SIZES["huge"].depth else 0.1
        for block in model.blocks:
            block.drop_path = usual if options.drop_path is None else options.drop_path  # type: ignore[assignment]

    def forward(self, batch: Batch) -> Tensor:
        outputs = self.model.classify(batch.signals, batch.positions).float()
        truth = (torch.from_numpy(x[batch.rows]) for x in (self._y, self._weights))
        y, weights = (x.to(outputs.device, non_blocking=True) for x in truth)
        return supervised_loss(self.windows.targets.kind, outputs, y, weights)[None]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Slow each block by ``layer_decay`` against the next, and the first stages once more."""
        depth, decay = self.model.config.depth, self._decay
        if decay is None:
            decay = 0.5 if depth == SIZES["base"].depth else 0.8
        groups: dict[int, list[Tensor]] = {}
        for name, parameter in self.model.named_parameters():
            stage, _, rest = name.partition(".")
            below = 0 if stage in ("norm", "classifier", "readout") else depth + 1
            if stage == "blocks":
                below = depth - int(rest.partition(".")[0])
            groups.setdefault(below, []).append(parameter)
        return [{"params": some, "share": decay**below} for below, some in groups.items()]
