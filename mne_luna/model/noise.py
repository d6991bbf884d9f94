"""The random numbers of training, which each thread can draw from a generator of its own.

Workers that shared torch's one generator would get other numbers from run to run.
"""

from contextlib import AbstractContextManager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

from ..utils.helpers import setting

_generator: ContextVar[torch.Generator | None] = ContextVar("generator", default=None)


def seeded(seed: int) -> AbstractContextManager[None]:
    """Give this thread its own generator on the CPU, for the length of the block."""
    return setting(_generator, torch.Generator().manual_seed(seed))


def normal_like(x: Tensor) -> Tensor:
    """Draw standard normal numbers."""
    return torch.empty_like(x).normal_(generator=_generator.get())


def uniform(like: Tensor, *shape: int) -> Tensor:
    """Draw numbers from 0 to 1, on a tensor's device."""
    return torch.rand(shape, generator=_generator.get(), device=like.device)


def dropout(x: Tensor, probability: float) -> Tensor:
    """Zero a share of the values, and scale up the others."""
    generator = _generator.get()
    if generator is None or probability in (0, 1):
        return nn.functional.dropout(x, probability)
    # Four 16-bit numbers from each draw: the generator is the slow part.
    draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64)
    bits = draws.random_(-(2**63), None, generator=generator).view(torch.int16)[: x.numel()]
    kept = bits.view(x.shape) >= int(probability * 2**16) - 2**15
    return x * kept.to(x.dtype).div_(1 - probability)


class Dropout(nn.Dropout):
    """Dropout that draws from the thread's generator."""

    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p) if self.training else x
