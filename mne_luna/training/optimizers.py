"""AdamW for all parameters, or Muon for the large matrices and AdamW for the rest."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim.adamw import adamw

from ..runtime.devices import has_arithmetic
from .options import TrainingOptions

WEIGHT_DECAY = 0.05
MOMENTS = "exp_avg", "exp_avg_sq", "step"
MOMENTUM, MUON_BETA = "momentum_buffer", 0.95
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


class Muon:
    """Steps matrices along their momentum made orthogonal (Jordan et al. 2024).

    torch's own takes them one by one, for which a GPU waits. The steps are of AdamW's size, so
    that one learning rate serves both.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        self.param_groups, self.state = groups, defaultdict[Tensor, dict[str, Tensor]](dict)

    @torch.no_grad()
    def step(self) -> None:
        """Update the parameters that have gradients, those of one shape together."""
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for p in (p for p in group["params"] if p.grad is not None):
                self.state[p] = self.state[p] or {MOMENTUM: torch.zeros_like(p)}
                by_shape[p.shape].append(p)
            for shape, own in by_shape.items():
                means, slopes = [self.state[p][MOMENTUM] for p in own], [p.grad for p in own]
                torch._foreach_lerp_(means, slopes, 1 - MUON_BETA)
                steps = _orthogonal(torch.stack(slopes).lerp_(torch.stack(means), MUON_BETA))
                torch._foreach_mul_(own, 1 - group["lr"] * WEIGHT_DECAY)
                torch._foreach_add_(own, [*steps], alpha=-0.2 * max(shape) ** 0.5 * group["lr"])


def _orthogonal(matrices: Tensor) -> Tensor:
    """Bring the singular values of each matrix near 1, by five steps of Newton-Schulz."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = F.normalize(matrices.mT if is_tall else matrices, dim=(1, 2), eps=1e-7)
    x = x.bfloat16() if x.is_cuda or (x.is_cpu and has_arithmetic("bfloat16")) else x
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.mT if is_tall else x).float().contiguous()


class Optimizers:
    """Steps groups of parameters, each at its ``share`` of the learning rate."""

    def __init__(self, groups: list[dict[str, Any]], options: TrainingOptions) -> None:
        def some(*, for_muon: bool) -> list[dict[str, Any]]:
            own = ([p for p in g["params"] if is_matrix(p) == for_muon] for g in groups)
            return [g | {"params": p} for g, p in zip(groups, own, strict=True) if p]

        def is_matrix(x: Tensor) -> bool:
            return options.optimizer == "muon" and x.ndim == 2 and min(x.shape) >= LEAST_SIDE

        self._each = AdamW(some(for_muon=False), options.betas), Muon(some(for_muon=True))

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
