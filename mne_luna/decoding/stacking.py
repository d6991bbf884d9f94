"""Weighing the outputs of several models by how well each did on rows that it had not seen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

from ..model.losses import supervised_loss

# On squared weights, against the summed loss: that of the blend, and each view's own beside it
BLEND_PENALTY, OWN_PENALTY = 16.0, 64.0
LEAST_WEIGHT = 1e-3  # where nothing seems to help, all views still have an equal say
NOTHING = 1e-5  # outputs that vary less are rounding errors, and must not be blown up


@dataclass(frozen=True, eq=False)
class Truth:
    """The labels of some rows, as the loss takes them."""

    kind: str  # of the targets
    encoded: Tensor
    weights: Tensor
    n_outputs: int
    units: np.ndarray  # such as subjects; the rows of one are not independent

    def __getitem__(self, rows: np.ndarray) -> "Truth":
        return Truth(
            self.kind, self.encoded[rows], self.weights[rows], self.n_outputs, self.units[rows]
        )

    @property
    def table(self) -> Tensor:
        """What least squares should give: (n, outputs)."""
        return torch.eye(self.n_outputs)[self.encoded] if self.kind == "classes" else self.encoded

    @property
    def row_weights(self) -> Tensor:
        """How much each row counts."""
        return self.weights.reshape(len(self.weights), -1).mean(1)

    def loss(self, outputs: Tensor) -> Tensor:
        """Return the mean loss."""
        return supervised_loss(self.kind, outputs, self.encoded, self.weights)


@dataclass(frozen=True, eq=False)
class Stack:
    """A sum of the outputs of some views, with weights from 0 up."""

    weights: dict[str, float]
    bias: list[float]

    @classmethod
    def fit(cls, outputs: Mapping[str, Tensor], truth: Truth) -> "Stack":
        """Minimise the loss of outputs that were made without the rows' labels.

        With few subjects, free weights follow the noise. So they start from an even blend of the
        views that might be the best, and need much evidence to rise above that.
        """
        x, n_views = torch.stack(list(outputs.values()), -1), len(outputs)
        sizes = (x - x.mean(0)).square().mean((0, 1)).sqrt()
        sizes = sizes.where(sizes > NOTHING, torch.inf)
        x = x / sizes

        blend, rows_for_one = _blend(x, truth)
        # Values are standardised, so their weights need no holding back.
        penalties = torch.tensor([BLEND_PENALTY] + [OWN_PENALTY * rows_for_one] * n_views)
        penalties /= len(x) * (100 if truth.kind == "values" else 1)

        def loss(point: Tensor) -> Tensor:
            free, bias = point[: n_views + 1], point[n_views + 1 :]
            return truth.loss(x @ (free[0] * blend + free[1:]) + bias) + penalties @ free.square()

        bounds = [(0, None)] + [(LEAST_WEIGHT, None)] * n_views + [(None, None)] * truth.n_outputs
        start = np.r_[0.5, np.full(n_views, LEAST_WEIGHT), np.zeros(truth.n_outputs)]
        free, bias = np.split(minimum_of(loss, start, bounds), [n_views + 1])
        weights = (free[0] * blend.numpy() + free[1:]) / sizes.numpy()
        return cls(dict(zip(outputs, weights.tolist(), strict=True)), bias.tolist())

    def __call__(self, outputs: Mapping[str, Tensor]) -> Tensor:
        """Return the sum."""
        terms = torch.stack([weight * outputs[name] for name, weight in self.weights.items()])
        return terms.sum(0) + terms.new_tensor(self.bias)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that files store."""
        return {"weights": self.weights, "bias": self.bias}


def minimum_of(
    loss: Callable[[Tensor], Tensor], start: np.ndarray, bounds: list | None = None
) -> np.ndarray:
    """Return the point at which a smooth, convex loss is least."""

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        value = loss(point := torch.tensor(values, dtype=torch.float32, requires_grad=True))
        return value.item(), torch.autograd.grad(value, point)[0].double().numpy()

    options = {"maxiter": 100, "ftol": 1e-7}
    with _openblas().limit(limits=1):  # its idle threads would spin against torch's
        return minimize(
            objective, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options
        ).x


def calibration(outputs: Tensor, truth: Truth) -> tuple[Tensor, Tensor]:
    """Return a matrix and a bias that make held-out outputs of least squares fit for stacking.

    Least squares hides a class that lies between two others, as a light stage of sleep does.
    Discriminant analysis of its outputs brings that back, if there are enough rows to afford it.
    """
    n_rows, n_outputs = outputs.shape
    identity, size = torch.eye(n_outputs), outputs.std(correction=0)
    if size < NOTHING:
        return 0 * identity, torch.zeros(n_outputs)
    if truth.kind != "classes" or not 2 < n_outputs <= np.sqrt(n_rows / 2):
        return identity / size, torch.zeros(n_outputs)
    outputs, members = outputs / size, truth.table * truth.row_weights[:, None]
    means = members.T @ outputs / members.sum(0).clamp(min=1e-12)[:, None]
    errors = outputs - means[truth.encoded]
    within = errors.T @ (errors * truth.row_weights[:, None]) / n_rows
    matrix = torch.linalg.solve(
        within + (0.01 * within.trace() / n_outputs + 1e-4) * identity, means.T
    )
    bias = -(means * matrix.T).sum(1) / 2
    # What all classes' outputs have in common says nothing.
    return (matrix - matrix.mean(1, keepdim=True)) / size, bias - bias.mean()


def _blend(x: Tensor, truth: Truth) -> tuple[Tensor, float]:
    """Weigh (rows, outputs, views) of one size by how surely each is worse than the best.

    Also return how many rows tell as much about that blend as one independent row would.
    """
    share = truth.row_weights / truth.row_weights.sum().clamp(min=1e-12)
    x, targets = x - torch.tensordot(share, x, 1), truth.table - share @ truth.table
    agreement = (x * targets[..., None]).sum(1)
    shortfall = agreement[:, (share @ agreement).argmax(), None] - agreement
    errors = _standard_errors(shortfall, share, truth.units)[1]
    weights = (-(share @ shortfall / errors).square() / 2).exp()
    weights /= (x @ weights).square().mean().sqrt().clamp(min=1e-3)
    by_rows, by_units = _standard_errors(agreement @ weights[:, None], share, truth.units)
    return weights, float(by_units / by_rows) ** 2


def _standard_errors(x: Tensor, share: Tensor, units: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return those of weighted means if the rows were independent, and if only units are."""
    residuals, (names, index) = (x - share @ x) * share[:, None], np.unique_inverse(units)
    sums = x.new_zeros(len(names), x.shape[1]).index_add_(0, torch.from_numpy(index), residuals)
    by_rows = residuals.norm(dim=0).clamp(min=1e-12)
    return by_rows, by_rows.maximum(sums.norm(dim=0) / np.sqrt(1 - 1 / max(2, len(names))))


@cache
def _openblas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")
