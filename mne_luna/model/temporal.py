"""Stage 3: a transformer with rotary encoding over the patches of a window."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from .layers import MLP, Attention
from .noise import dropout


class RotaryAttention(Attention):
    """Self-attention over (B, S, H) whose queries and keys turn with the patch index."""

    frequencies: Tensor

    def __init__(self, width: int, n_heads: int) -> None:
        super().__init__(width, n_heads)
        n_pairs = width // n_heads // 2
        frequencies = 10000.0 ** -(np.arange(n_pairs) / n_pairs)
        self.register_buffer("frequencies", torch.from_numpy(frequencies).float())

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_exporting():  # a graph would copy the thirds of one product
            q, k, v = (self.project(x, which) for which in "qkv")
        else:
            q, k, v = self.qkv(x).unflatten(-1, (3, self.n_heads, -1)).unbind(2)
        angles = torch.arange(x.shape[1], device=x.device)[:, None, None] * self.frequencies
        return self.attend(_turned(q, angles), _turned(k, angles), v)


def _turned(x: Tensor, angles: Tensor) -> Tensor:
    """Rotate the neighbouring pairs of (..., 2n) values by (..., n) angles."""
    cos, sin = angles.cos(), angles.sin()
    if x.is_mps or torch.compiler.is_compiling():  # these lack some complex arithmetic
        quarter = np.kron(np.eye(angles.shape[-1]), [[0, 1], [-1, 0]])
        cos, sin = (torch.stack([each, each], -1).flatten(-2) for each in (cos, sin))
        return (x * cos + x @ x.new_tensor(quarter) * sin).to(x.dtype)
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * torch.complex(cos, sin)).flatten(-2).to(x.dtype)


class TemporalBlock(nn.Module):
    """A pre-norm transformer block over (B, S, H); ``number`` counts from 1."""

    def __init__(self, width: int, n_heads: int, number: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.attention = RotaryAttention(width, n_heads)
        self.norm2 = nn.LayerNorm(width)
        self.mlp = MLP(width, 4 * width, width, normed=True)
        self.drop_path = 0.0
        for last in (self.attention.out, self.mlp.fc2):
            if not last.weight.is_meta:
                last.weight.data /= math.sqrt(2 * number)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self._drop(self.attention(self.norm1(x)))
        return x + self._drop(self.mlp(self.norm2(x)))

    def _drop(self, branch: Tensor) -> Tensor:
        if not (self.training and self.drop_path):
            return branch
        kept = branch.new_ones(len(branch), 1, 1)
        return branch * dropout(kept, self.drop_path)
