"""AdamW for all parameters, or Muon for the large matrices and AdamW for the rest."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from .options import TrainingOptions

WEIGHT_DECAY = 0.05
MOMENTS = "exp_avg", "exp_avg_sq", "step"
LEAST_SIDE = 32  # of a matrix that Muon takes


class AdamW:
    """Takes torch's fused step. Its own class imports the compiler, which costs seconds."""

    def __init__(self, groups: list[dict[str, Any]], betas: tuple[float, float]) -> None:
        self.param_groups, self.state = groups, defaultdict[Tensor, dict[str, Tensor]](dict)
        self._options: dict[str, Any] = {"beta1": betas[0], "beta2": betas[1], "eps": 1e-8}
        self._options |= {"weight_decay": WEIGHT_DECAY, "amsgrad": False, "maximize": False}

    @torch.no_grad()
    def step(self) -> None:
        """Update the parameters that have gradients."""
        for group in self.param_groups:
            own = [p for p in group["params"] if p.grad is not None]
            for p in (p for p in own if not self.state[p]):
                self.state[p] = {name: torch.zeros_like(p) for name in MOMENTS[:2]}
                self.state[p]["step"] = p.new_zeros(())
            means, squares, steps = ([self.state[p][name] for p in own] for name in MOMENTS)
            arguments = own, [p.grad for p in own], means, squares
            adamw(*arguments, [], steps, fused=True, lr=group["lr"], **self._options)


class Optimizers:
    """Steps groups of parameters, each at its ``share`` of the learning rate."""

    def __init__(self, groups: list[dict[str, Any]], options: TrainingOptions) -> None:
        def some(*, for_muon: bool) -> list[dict[str, Any]]:
            own = ([p for p in g["params"] if is_matrix(p) == for_muon] for g in groups)
            return [g | {"params": p} for g, p in zip(groups, own, strict=True) if p]

        def is_matrix(x: Tensor) -> bool:
            return options.optimizer == "muon" and x.ndim == 2 and min(x.shape) >= LEAST_SIDE

        self._each: list[AdamW | torch.optim.Muon] = [AdamW(some(for_muon=False), options.betas)]
        if matrices := some(for_muon=True):  # with steps of AdamW's size, so one rate serves both
            muon = torch.optim.Muon(
                matrices, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"
            )
            self._each.append(muon)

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
