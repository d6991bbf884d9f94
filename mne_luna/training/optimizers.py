"""AdamW for all parameters, or Muon for the large matrices and AdamW for the rest."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .options import TrainingOptions

WEIGHT_DECAY = 0.05
LEAST_SIDE = 32  # of a matrix that Muon takes


class Optimizers:
    """Steps groups of parameters, each at its ``share`` of the learning rate."""

    def __init__(self, groups: list[dict[str, Any]], options: TrainingOptions) -> None:
        def some(*, for_muon: bool) -> list[dict[str, Any]]:
            own = ([p for p in g["params"] if is_matrix(p) == for_muon] for g in groups)
            return [g | {"params": p} for g, p in zip(groups, own, strict=True) if p]

        def is_matrix(x: Tensor) -> bool:
            return options.optimizer == "muon" and x.ndim == 2 and min(x.shape) >= LEAST_SIDE

        shared: dict[str, Any] = {"weight_decay": WEIGHT_DECAY}
        self._each: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(some(for_muon=False), betas=options.betas, fused=True, **shared)
        ]
        if matrices := some(for_muon=True):  # with steps of AdamW's size, so one rate serves both
            self._each.append(torch.optim.Muon(matrices, adjust_lr_fn="match_rms_adamw", **shared))

    def step(self, learning_rate: float) -> None:
        """Update the weights from their gradients."""
        for optimizer in self._each:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group["share"]
            optimizer.step()

    def states(self) -> Iterator[tuple[Tensor, dict[str, Tensor]]]:
        """Yield each parameter with its moments, which may be filled in."""
        for optimizer in self._each:
            for group in optimizer.param_groups:
                yield from ((p, optimizer.state[p]) for p in group["params"])
