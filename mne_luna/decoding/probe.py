"""A linear model on fixed features: the frozen encoder's, or a baseline's."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from ..training.targets import Targets

MAX_WINDOWS = 50_000
# scikit-learn's C, times the number of features. The first is what suits a few hundred trials.
FREEDOMS = (4.0, 0.4, 40.0, 400.0)
# A few validation subjects are a noisy judge, so a later candidate must win clearly.
CLEARLY_BETTER = 0.9

Rows = tuple[np.ndarray, np.ndarray]  # features, in which NaN is unknown, and y


@dataclass(frozen=True, eq=False)
class Probe:
    """Weights on standardised features, and their validation loss."""

    centre: np.ndarray
    spread: np.ndarray
    weight: np.ndarray  # (outputs, features)
    bias: np.ndarray
    loss: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Return the outputs."""
        return _standardised(features, self.centre, self.spread) @ self.weight.T + self.bias


def fit_probe(training: Rows, validation: Rows, targets: Targets, *, balanced: bool) -> Probe:
    """Fit on the training rows, with the penalty that the validation rows choose."""
    features, y = training
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all-NaN columns
        centre, spread = np.nan_to_num(np.nanmean(features, 0)), np.nanstd(features, 0)
    spread = np.where(spread > 1e-5 * np.abs(centre), spread, 1).astype(np.float32)
    x, unseen = (_standardised(rows[0], centre, spread) for rows in (training, validation))
    encoded, weights = targets.encode(y), targets.weights(y, balanced=balanced)
    truth = targets.encode(validation[1]), targets.weights(validation[1], balanced=balanced)

    def candidates() -> Iterator[Probe]:
        for freedom in FREEDOMS if len(unseen) else FREEDOMS[:1]:
            weight, bias = _solve(x, encoded, weights, targets, freedom / x.shape[1])
            outputs = (unseen @ weight.T + bias).astype(np.float32)
            loss = targets.loss(*map(torch.from_numpy, (outputs, *truth))) if len(unseen) else 0
            yield Probe(centre, spread, weight, bias, float(loss))

    probes: list[Probe] = []
    for probe in candidates():
        probes.append(probe)
        if len(probes) > 2 and preferred(probes) is not probe:
            break  # still less of a penalty would not help
    return preferred(probes)


def preferred(probes: Sequence[Probe]) -> Probe:
    """Return the first probe, unless a later one is clearly better."""
    best = probes[0]
    for probe in probes[1:]:
        if probe.loss < CLEARLY_BETTER * best.loss:
            best = probe
    return best


def _standardised(features: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    x = (features - centre) / spread
    x[np.isnan(x)] = 0
    return x


def _solve(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, targets: Targets, freedom: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return (outputs, features) weights and their biases."""
    if targets.kind == "values":
        ridge = Ridge(alpha=1 / freedom).fit(x, y)
        return ridge.coef_.reshape(y.shape[1], -1), np.reshape(ridge.intercept_, -1)
    if targets.kind == "labels":
        fits = [_logistic(x, *column, freedom) for column in zip(y.T, weights.T, strict=True)]
        return np.vstack([weight for weight, _ in fits]), np.hstack([bias for _, bias in fits])
    weight, bias = _logistic(x, y, weights, freedom)
    if len(weight) > 1:
        return weight, bias
    return np.vstack([-weight, weight]) / 2, np.hstack([-bias, bias]) / 2


def _logistic(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, freedom: float
) -> tuple[np.ndarray, np.ndarray]:
    if not np.ptp(y):  # a label that is always, or never, there
        return np.zeros((1, x.shape[1]), np.float32), np.log([len(y) + 1.0]) * (2 * y[0] - 1)
    # Stopping short of convergence is only a little more of a penalty.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=freedom, max_iter=200, tol=1e-3).fit(x, y, weights)
    return model.coef_, model.intercept_
