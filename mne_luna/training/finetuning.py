"""The fine-tuning task: predict each window's label."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..dataset import Augmentation, Split, WindowSet
from ..model.losses import supervised_loss
from ..model.luna import Luna
from ..windows import Batch
from .lora import add_adapters, merge
from .options import FinetuningOptions
from .records import Progress
from .task import Task

AFTER_BLOCKS = "norm", "classifier", "readout"
SHIFT, NOISE = 0.02, 0.5
LEAST_SHARE = 0.05  # of the learning rate; a slower stage would hardly move, and gets no gradients
# When to ask whether training is getting anywhere: after this share of it, and so many steps
VERDICT_SHARE, VERDICT_STEPS = 0.25, 30


class Finetuning(Task):
    """The loss of the model's outputs, on windows that are moved and disturbed a little.

    Stages that are not trained still run in every pass: keeping their outputs would rule out that
    augmentation, without which fine-tuning lost to the frozen network on imagery.

    ``rival`` is the validation loss of the frozen network, which it has to beat.
    """

    def __init__(
        self,
        model: Luna,
        windows: WindowSet,
        split: Split,
        options: FinetuningOptions,
        n_ranks: int,
        rival: float,
    ) -> None:
        options = options.for_network(model.config)
        augmentation = Augmentation(options.min_channels, shift=SHIFT, noise=NOISE)
        super().__init__(model, windows, split, augmentation, options.training(), n_ranks)
        targets, y, self._rival = windows.targets, windows.label, rival
        self._decay = options.layer_decay or 0.0
        self._y, self._weights = targets.encode(y), np.zeros(y.shape, np.float32)
        for rows in split[:2]:
            self._weights[rows] = windows.weights(rows, balanced=bool(options.class_weight))
        # A list hides the copy from torch, which would take it for a part of the task.
        self._plain = [copy.deepcopy(model)] if options.tune == "lora" else []
        last = self._last_depth(options.tune)
        for name, parameter in model.named_parameters():
            is_tuned = self._depth_of(name) <= last
            parameter.requires_grad_(is_tuned and name != "mask_token")
        for name, stage in model.named_children() if self._plain else ():
            if name not in AFTER_BLOCKS:
                add_adapters(stage)
        model.set_dropout(0.0)
        for block in model.blocks:
            block.drop_path = options.drop_path  # type: ignore[assignment]

    def forward(self, batch: Batch) -> Tensor:
        if self._is_silent():
            outputs = batch.signals.new_zeros(len(batch), self.model.config.n_classes)
        else:
            outputs = self.model.classify(batch.signals, batch.positions, batch.scales).float()
        truth = (torch.from_numpy(x[batch.rows]) for x in (self._y, self._weights))
        y, weights = (x.to(outputs.device, non_blocking=outputs.is_cuda) for x in truth)
        return supervised_loss(self.windows.targets.kind, outputs, y, weights)[None]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Slow each block by ``layer_decay`` against the next, and the first stages once more."""
        groups: dict[float, list[Tensor]] = {}
        for name, parameter in self.model.named_parameters():
            share = self._decay ** self._depth_of(name)
            if name == "readout.linear.weight":  # Adam moves each of its many inputs at full speed
                share = parameter.shape[1] ** -0.5
            groups.setdefault(share, []).append(parameter)
        return [{"params": some, "share": share} for share, some in groups.items()]

    def result(self) -> Luna:
        return merge(self.model, self._plain[0]) if self._plain else self.model

    def is_hopeless(self, progress: Progress, share_done: float) -> bool:
        """Whether it has not come even halfway from its start to its rival."""
        halfway = min((progress.start_loss + self._rival) / 2, 0.98 * progress.start_loss)
        is_time = share_done >= VERDICT_SHARE and progress.step >= VERDICT_STEPS
        return is_time and (progress.best_loss or 0.0) > halfway

    def _is_silent(self) -> bool:
        """Whether it validates heads that give 0 for any window, as they do at the start."""
        readout = self.model.readout.parameters() if self.model.readout else ()
        return (
            not self.training
            and self.model.has_silent_classifier()
            and not any(map(torch.any, readout))
        )

    def _last_depth(self, tune: str | int) -> int:
        """Return how far from the heads the network's own weights are trained."""
        n_blocks = self.model.config.depth
        if tune == "auto":
            return sum(self._decay**depth >= LEAST_SHARE for depth in range(1, n_blocks + 2))
        return (
            {"all": n_blocks + 1, "lora": 0}[tune] if isinstance(tune, str) else min(tune, n_blocks)
        )

    def _depth_of(self, name: str) -> int:
        """Return 0 for the heads, 1 for the last block, and so on."""
        stage, _, rest = name.partition(".")
        if stage == "blocks":
            return self.model.config.depth - int(rest.partition(".")[0])
        return 0 if stage in AFTER_BLOCKS else self.model.config.depth + 1
