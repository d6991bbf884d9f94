"""Correcting each window's outputs by those of its neighbours in time."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..windows.timeline import Timeline
from .stacking import Truth, minimum_of

# On squared weights, against the summed loss: a neighbour's say in general, and from class to class
PENALTY, CROSS_PENALTY = 2.0, 64.0


@dataclass(frozen=True, eq=False)
class Context:
    """A linear filter along time."""

    weights: Tensor  # (neighbours, their outputs, outputs)
    bias: Tensor

    @classmethod
    def fit(cls, outputs: Tensor, timeline: Timeline, n: int, truth: Truth) -> "Context":
        """Weigh ``n`` windows on each side, by outputs that were made without their labels."""
        centre, width = outputs.mean(0), 2 * n + 1
        around, identity = (outputs - centre)[timeline.neighbours(n)], torch.eye(truth.n_outputs)
        alone, sizes = torch.eye(width)[n], [width, width * identity.numel(), len(identity)]

        def weights_at(say: Tensor, cross: Tensor) -> Tensor:
            return (alone + say)[:, None, None] * identity + cross.view(width, *identity.shape)

        def loss(point: Tensor) -> Tensor:
            say, cross, bias = point.split(sizes)
            penalty = PENALTY * say.square().sum() + CROSS_PENALTY * cross.square().sum()
            found = torch.tensordot(around, weights_at(say, cross), 2) + centre + bias
            return truth.loss(found) + penalty / len(outputs)

        say, cross, bias = torch.tensor(minimum_of(loss, np.zeros(sum(sizes)))).float().split(sizes)
        weights = weights_at(say, cross)
        return cls(weights, centre + bias - centre @ weights.sum(0))

    def __call__(self, outputs: Tensor, timeline: Timeline) -> Tensor:
        """Return the corrected outputs. Windows see only the others among these."""
        around = outputs[timeline.neighbours(len(self.weights) // 2)]
        return torch.tensordot(around, self.weights, 2) + self.bias
