"""The heads on the latent: reconstruction and classification."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from .config import PATCH_SAMPLES
from .layers import MLP, Attention, Linear, SelfAttention, in_float32, learned_vectors
from .pooling import segment_edges

N_NAME_ROWS = 90
CLASSIFIER_DROPOUT = 0.15


class LatentAttention(Attention):
    """Each channel attends to each patch's Q vectors.

    A channel's query is the same for every patch, so it is projected once, and the output
    projection is applied to the Q values rather than to the C results.
    """

    def forward(self, channels: Tensor, latent: Tensor) -> Tensor:
        """Map (B, C, E) and (B, S, Q, E) to (B, S, C, E)."""
        q = self.project(channels, "q") * self.scale
        k, v = self.project(latent, "k"), self.project(latent, "v")
        weights = torch.einsum("bsqhd,bchd->bshqc", k, q).softmax(-2)
        out = self.out.weight.unflatten(1, (self.n_heads, -1))
        values = torch.einsum("bsqhd,ehd->bshqe", v, out)
        # Each head's weights sum to one, so the bias can ride on the values.
        values = values + self.out.bias / self.n_heads
        return weights.flatten(2, 3).mT @ values.flatten(2, 3)


class Decoder(nn.Module):
    """Reconstructs every channel's samples from the latent."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.name_vectors = learned_vectors(N_NAME_ROWS, width, std=1.0)
        self.norm1 = nn.LayerNorm(width)
        self.among_channels = SelfAttention(width)
        self.norm2 = nn.LayerNorm(width)
        self.to_latent = LatentAttention(width)
        self.norm3 = nn.LayerNorm(width)
        self.mlp = MLP(width, 4 * width, width)
        self.norm = nn.LayerNorm(width)
        self.to_samples = MLP(width, 4 * width, PATCH_SAMPLES)

    def forward(self, latent: Tensor, location: Tensor, name_rows: Tensor) -> Tensor:
        """Map (B, S, H), (B or 1, C, E) and (B, C) or (C,) to (B, C, T) signals."""
        x = location + nn.functional.embedding(name_rows, self.name_vectors)
        x = x + self.among_channels(self.norm1(x))  # the same for every patch
        vectors = latent.unflatten(-1, (-1, x.shape[-1]))
        x = x[:, None] + self.to_latent(self.norm2(x), vectors)
        x = x + self.mlp(self.norm3(x))
        return self.to_samples(self.norm(x)).transpose(1, 2).flatten(2)


class Classifier(Attention):
    """One learned query pools the patches: (B, S, H) to (B, classes) logits."""

    def __init__(self, width: int, n_classes: int) -> None:
        super().__init__(width, dropout=CLASSIFIER_DROPOUT)
        self.query = learned_vectors(1, 1, width, std=1.0)
        self.mlp = MLP(width, 4 * width, n_classes, dropout=CLASSIFIER_DROPOUT)

    def forward(self, latent: Tensor) -> Tensor:
        q = self.project(self.query, "q").expand(latent.shape[0], -1, -1, -1)
        pooled = self.attend(q, self.project(latent, "k"), self.project(latent, "v"))
        return self.mlp(pooled[:, 0])


class Readout(nn.Module):
    """A linear map from the standardised means of time segments: (B, S, H) to (B, classes).

    Attention pooling cannot tell early from late until it has learned to; this can.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, n_segments: int, n_classes: int) -> None:
        super().__init__()
        self.n_segments = n_segments
        self.register_buffer("centre", torch.zeros(n_segments * width))
        self.register_buffer("spread", torch.ones(n_segments * width))
        self.linear = Linear(n_segments * width, n_classes)

    def forward(self, latent: Tensor) -> Tensor:
        with in_float32(latent):
            means = pool_latent(latent.float(), segment_edges(self.n_segments, latent.shape[1]))
            return self.linear((means - self.centre) / self.spread)


def pool_latent(latent: Tensor, edges: np.ndarray) -> Tensor:
    """Concatenate the means of the segments: (B, S, H) to (B, segments·H)."""
    if len(edges) > latent.shape[1]:
        return latent.flatten(1)
    return torch.cat([latent[:, a:b].mean(1) for a, b in pairwise(edges.tolist())], dim=1)
