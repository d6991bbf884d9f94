"""The building blocks that the stages share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .noise import Dropout

# Whoever runs the network may give its thread a faster equal of ``F.linear``.
linear_kernel: ContextVar[Callable[..., Tensor]] = ContextVar("linear_kernel", default=F.linear)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute ``F.linear``."""
    kernel = F.linear if torch.compiler.is_compiling() else linear_kernel.get()
    return kernel(x, weight, bias)


def in_float32(like: Tensor) -> AbstractContextManager[object]:
    """Return a context that suspends autocast on a tensor's device."""
    kind = "cuda" if like.is_cuda else "cpu"  # meta has none
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


def gelu(x: Tensor) -> Tensor:
    """Apply the exact GELU to a fresh tensor, in place unless gradients need it."""
    return F.gelu(x) if x.requires_grad else torch.ops.aten.gelu_(x)


class Linear(nn.Linear):
    """A linear layer that starts Xavier-normal, with zero bias."""

    def reset_parameters(self) -> None:
        if not self.weight.is_meta:
            nn.init.xavier_normal_(self.weight)
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def learned_vectors(*shape: int, std: float | None = None) -> nn.Parameter:
    """Return free parameters: normal with this ``std``, or else orthogonal."""
    vectors = torch.empty(shape)
    if not vectors.is_meta:  # random numbers on the meta device cost seconds of imports
        if std is None:
            nn.init.orthogonal_(vectors.view(-1, shape[-1]))
        else:
            nn.init.normal_(vectors, std=std)
    return nn.Parameter(vectors)


class MLP(nn.Module):
    """Two linear layers around a GELU and, if ``normed``, a LayerNorm."""

    def __init__(
        self, n_in: int, n_hidden: int, n_out: int, *, normed: bool = False, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.fc1 = Linear(n_in, n_hidden)
        self.norm = nn.LayerNorm(n_hidden) if normed else nn.Identity()
        self.fc2 = Linear(n_hidden, n_out)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(self.norm(self.dropout(gelu(self.fc1(x)))))


class Attention(nn.Module):
    """The projections of multi-head attention; subclasses say what attends to what."""

    def __init__(self, width: int, n_heads: int = 2, dropout: float = 0.0) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.scale = (width // n_heads) ** -0.5
        self.qkv = Linear(width, 3 * width)
        self.out = Linear(width, width)
        self.dropout = Dropout(dropout)

    def projection(self, which: str) -> tuple[Tensor, Tensor]:
        """Return the (heads, d, width) weight and (heads, d) bias of "q", "k" or "v"."""
        index, shape = "qkv".index(which), (3, self.n_heads, -1)
        return self.qkv.weight.unflatten(0, shape)[index], self.qkv.bias.unflatten(0, shape)[index]

    def project(self, x: Tensor, which: str) -> Tensor:
        """Map (..., width) to the (..., heads, d) queries, keys or values."""
        weight, bias = self.projection(which)
        return linear(x, weight.flatten(0, 1), bias.flatten()).unflatten(-1, bias.shape)

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Attend over (B, length, heads, d) inputs and project to (B, length, width)."""
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        if self.training and self.dropout.p:  # the fused kernel takes no generator
            heads = self.dropout((q @ k.mT * self.scale).softmax(-1)) @ v
        else:
            heads = F.scaled_dot_product_attention(q, k, v)
        return self.out(heads.transpose(1, 2).flatten(2))


class SelfAttention(Attention):
    """Attention among the vectors of (B, length, width)."""

    def forward(self, x: Tensor) -> Tensor:
        return self.attend(*self.qkv(x).unflatten(-1, (3, self.n_heads, -1)).unbind(2))
