"""What a model's outputs stand for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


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

    @property
    def order(self) -> list[int]:
        """The outputs in scikit-learn's order, which has classes sorted, unlike ``finetune``'s."""
        is_sorted = self.kind == "classes"
        return np.argsort(self.names).tolist() if is_sorted else [*range(len(self.names))]

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Return probabilities, or values in the user's units."""
        import torch  # which the processes that read recordings do without

        return self.decode_tensor(torch.from_numpy(outputs.astype(float))).numpy()

    def decode_tensor(self, outputs: "Tensor") -> "Tensor":
        """Do the same in a way that can be exported."""
        if self.kind == "values":
            return outputs * outputs.new_tensor(self.spread) + outputs.new_tensor(self.centre)
        return outputs.softmax(1) if self.kind == "classes" else outputs.sigmoid()

    def weights(self, y: np.ndarray, *, balanced: bool) -> np.ndarray:
        """Return how much each entry of ``y`` counts: if balanced, each class the same in all."""
        if not (balanced and self.kind != "values" and len(y)):
            return np.ones(y.shape, np.float32)
        found = map(np.unique_all, y.reshape(len(y), -1).T)
        weights = [(len(y) / len(u.counts) / u.counts)[u.inverse_indices] for u in found]
        return np.transpose(weights).reshape(y.shape).astype(np.float32)
