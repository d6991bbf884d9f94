"""Stage 2: learned queries turn any number of channels into Q vectors per patch."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import DROPOUT
from .layers import MLP, Attention, SelfAttention, learned_vectors, linear
from .noise import Dropout


class ChannelAttention(Attention):
    """The queries attend to each patch's channels.

    The queries are constants, so the key projection folds into them, and the value
    projection can follow the pooling. That leaves one norm and two thin products per token.
    """

    def __init__(self, width: int, n_queries: int) -> None:
        super().__init__(width, dropout=DROPOUT)
        self.queries = learned_vectors(1, n_queries, width)
        self.queries_norm = nn.LayerNorm(width)
        self.keys_norm = nn.LayerNorm(width)
        self.values_norm = nn.LayerNorm(width)
        self.register_buffer("temperature", torch.ones(()))  # in the files, never used

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Map (N, C, E) to (N, Q, E) summaries and (N, Q, heads, C) weights."""
        normed = F.layer_norm(tokens, tokens.shape[-1:])
        weights = linear(normed, *self._scoring()).mT.softmax(-1)  # (N, Q·heads, C)
        kept = self.dropout(weights)
        by_query = (-1, self.n_heads)
        pooled = (kept @ normed).unflatten(1, by_query).flatten(2)  # (N, Q, heads·E)
        # After dropout the weights do not sum to one, and the values' bias feels that.
        mass = kept.sum(-1).unflatten(1, by_query)
        matrix, offsets = self._reading()
        summaries = linear(pooled, matrix, self.out.bias) + mass @ offsets
        return summaries, weights.unflatten(1, by_query)

    def _scoring(self) -> tuple[Tensor, Tensor]:
        """Return the weight and bias from a normed token to its Q·heads scores."""
        queries = self.project(self.queries_norm(self.queries[0]), "q") * self.scale
        weight, bias = self.projection("k")
        probes = (queries.transpose(0, 1) @ weight).transpose(0, 1).flatten(0, 1)
        offsets = probes @ self.keys_norm.bias + (queries * bias).sum(-1).flatten()
        return probes * self.keys_norm.weight, offsets

    def _reading(self) -> tuple[Tensor, Tensor]:
        """Return value and output projections in one: (E, heads·E) and (heads, E)."""
        weight, bias = self.projection("v")
        out = self.out.weight.unflatten(1, bias.shape).transpose(0, 1)  # (heads, E, d)
        matrix = out @ weight
        offsets = matrix @ self.values_norm.bias + (out * bias[:, None]).sum(-1)
        return (matrix * self.values_norm.weight).transpose(0, 1).flatten(1), offsets


class QueryLayer(nn.Module):
    """A pre-norm transformer layer over (N, Q, E)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.attention = SelfAttention(width, dropout=DROPOUT)
        self.norm2 = nn.LayerNorm(width)
        self.mlp = MLP(width, 4 * width, width, dropout=DROPOUT)
        self.dropout = Dropout(DROPOUT)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.dropout(self.attention(self.norm1(x)))
        return x + self.dropout(self.mlp(self.norm2(x)))


class QueryMixer(nn.Module):
    """The queries of each patch work over what they read: (N, Q, E) to the same."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = MLP(width, 4 * width, width, normed=True, dropout=DROPOUT)
        self.dropout = Dropout(DROPOUT)
        self.layers = nn.Sequential(*(QueryLayer(width) for _ in range(3)))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x + self.dropout(self.mlp(x)))
