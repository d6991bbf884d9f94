"""What a model's outputs stand for, and how they are scored in training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from torch import Tensor
from torch.nn import functional as F

LABEL_SMOOTHING = 0.1


@dataclass(frozen=True)
class Targets:
    """One of several classes, any of several labels, or some values.

    ``y`` is (n,) class numbers, (n, labels) zeros and ones, or (n, values) in the user's units.
    """

    kind: str  # "classes", "labels" or "values"
    names: list[Any]  # of the outputs
    centre: list[float] | None = None  # values are standardised for training
    spread: list[float] | None = None

    def scaled_to(self, y: np.ndarray) -> "Targets":
        """Take the scale of values from training data."""
        if self.kind != "values":
            return self
        spread = np.where(y.std(0) > 0, y.std(0), 1.0)
        return Targets(self.kind, self.names, y.mean(0).tolist(), spread.tolist())

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that files store."""
        return {name: getattr(self, name) for name in ("kind", "names", "centre", "spread")}

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Return what the outputs are compared with."""
        if self.kind == "values":
            y = (y - np.array(self.centre)) / np.array(self.spread)
        return y.astype(np.int64 if self.kind == "classes" else np.float32)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Return probabilities, or values in the user's units."""
        outputs = outputs.astype(float)
        if self.kind == "values":
            return outputs * self.spread + self.centre
        return softmax(outputs, axis=1) if self.kind == "classes" else expit(outputs)

    def weights(self, y: np.ndarray, *, balanced: bool) -> np.ndarray:
        """Return how much each entry of ``y`` counts: if balanced, each class the same in all."""
        weights = np.ones(y.shape, np.float32)
        if balanced and self.kind != "values" and len(y):
            for column, some in zip(
                y.reshape(len(y), -1).T, weights.reshape(len(y), -1).T, strict=True
            ):
                _, which, counts = np.unique(column, return_inverse=True, return_counts=True)
                some[:] = (len(y) / len(counts) / counts)[which]
        return weights

    def loss(self, outputs: Tensor, encoded: Tensor, weights: Tensor) -> Tensor:
        """Return the weighted mean loss."""
        if self.kind == "classes":
            smoothing = LABEL_SMOOTHING * (len(self.names) > 2)
            losses = F.cross_entropy(outputs, encoded, reduction="none", label_smoothing=smoothing)
        elif self.kind == "labels":
            losses = F.binary_cross_entropy_with_logits(outputs, encoded, reduction="none")
        else:
            losses = (outputs - encoded).square()
        return (losses * weights).mean()
