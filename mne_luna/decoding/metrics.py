"""Scores with intervals from resampling subjects.

Each score takes (draws, units) counts, so that all draws of the bootstrap are computed at once:
scikit-learn's own functions, to which the tests compare these, would take minutes.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from ..utils.logs import holding_log_level

N_DRAWS = 1000
MIN_UNITS = 3  # fewer give no interval
MANY_CLASSES = 20
# Times the variance. It is at most 2, which labels that belong to subjects reach on real EEG.
ACROSS_FOLDS, OF_SUBJECTS_ACROSS_FOLDS = 1.5, 2.0
_CELLS = 2**22
_RANGES = dict.fromkeys(["balanced_accuracy", "auroc", "auc_pr", "f1"], (0.0, 1.0))
_RANGES |= {"kappa": (-1.0, 1.0), "r": (-1.0, 1.0), "mae": (0.0, np.inf)}

Scores = dict[str, np.ndarray]
Scorer = Callable[[np.ndarray], Scores]


class Bootstrap:
    """Scores of predictions of one truth, on the same draws of its units.

    ``y`` is (n,) classes beside (n, classes) probabilities, or else both are (n, 1) values.
    ``centres`` are then the training means, which r leaves out: across folds they move against the
    truth, so that knowing nothing would give a negative r.
    """

    def __init__(
        self,
        y: np.ndarray,
        units: np.ndarray,
        centres: np.ndarray | float = 0.0,
        *,
        in_folds: bool = False,
        n_draws: int = N_DRAWS,
    ) -> None:
        names, first, self._unit = np.unique(units, return_index=True, return_inverse=True)
        self._y, self.main = y, "balanced_accuracy" if y.ndim == 1 else "mae"
        self._scorer = _for_classes if y.ndim == 1 else partial(_for_values, centres=centres)
        n_units = len(names)
        n_draws *= n_units >= MIN_UNITS
        draws = np.random.default_rng(0).multinomial(
            n_units, np.full(n_units, 1 / n_units), n_draws
        )
        self._counts = np.vstack([np.ones(n_units), draws])
        # Resampling a few units gives too narrow a spread. So does resampling across folds, in
        # which each pair of units meets twice, once with each as the one that is tested.
        few = stdtrit(n_units - 1, 0.975) / 1.96 * np.sqrt(n_units / max(1, n_units - 1))
        factor = OF_SUBJECTS_ACROSS_FOLDS if (y == y[first[self._unit]]).all() else ACROSS_FOLDS
        self._widening = few * (np.sqrt(factor) if in_folds else 1)

    def draws(self, predicted: np.ndarray, *, is_main: bool = True) -> Scores:
        """Return each metric's value, followed by those of the draws.

        Ranking is slow with many classes, so then only the main method's areas are drawn.
        """
        scorer, size = self._scorer(self._y, predicted, self._unit), max(1, _CELLS // len(self._y))
        if not is_main and predicted.shape[1] > MANY_CLASSES:
            with _quiet():
                values = scorer(self._counts[:1])
                return values | _for_classes(self._y, predicted, self._unit, ranks=False)(
                    self._counts
                )
        with _quiet():
            parts = [scorer(self._counts[i : i + size]) for i in range(0, len(self._counts), size)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def summary(self, draws: np.ndarray, metric: str = "") -> dict[str, Any]:
        """Return the ``value`` and the 95 % ``interval``, or None where there is none."""
        value, interval = draws[0], np.array(np.nan)
        if len(draws) > 1:
            with _quiet():
                low, middle, high = np.nanpercentile(draws[1:], [2.5, 50, 97.5])
            # Drawing a subject twice flatters areas that rank all windows together, so that few
            # draws are under the value. The interval reaches as far as they do from their middle.
            reach = np.array([low - max(value, middle), high - min(value, middle)])
            interval = (value + self._widening * reach).clip(
                *_RANGES.get(metric, (-np.inf, np.inf))
            )
            if value > 1 - 1e-9 and metric in _RANGES.keys() - {"r", "mae"}:
                # No draw of a perfect score is lower, so take Wilson's bound for a proportion.
                share = len(self._y) / (len(self._y) + 1.96**2)
                interval[0] = _RANGES[metric][0] * (1 - share) + share
        return {
            "value": float(value) if np.isfinite(value) else None,
            "interval": interval.tolist() if np.isfinite(interval).all() else None,
        }

    def scores(self, draws: Scores) -> dict[str, Any]:
        """Return the summary of each metric."""
        return {metric: self.summary(some, metric) for metric, some in draws.items()}


def unit_means(unit: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the first row of each unit, such as a subject, and the matrix that averages them."""
    _, first, index, counts = np.unique_all(unit)
    return first, sparse.csr_array((1 / counts[index], (index, np.arange(len(unit)))))


@contextmanager
def _quiet() -> Iterator[None]:
    """NaN says that a score is undefined."""
    with holding_log_level(None), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        yield


def _for_classes(
    y: np.ndarray, probabilities: np.ndarray, unit: np.ndarray, *, ranks: bool = True
) -> Scorer:
    truth = np.eye(probabilities.shape[1])[y]
    guess = probabilities == probabilities.max(1, keepdims=True)
    guess = guess / guess.sum(1, keepdims=True)  # a tie is a guess at random
    ranked = [1] if truth.shape[1] == 2 else range(truth.shape[1])
    curves = [_for_ranking(truth[:, k], probabilities[:, k], unit) for k in ranked if ranks]
    members = sparse.csr_array((np.ones(len(y)), (unit, np.arange(len(y)))))
    sums = [members @ table for table in (truth, guess, truth * guess)]

    def score(weights: np.ndarray) -> Scores:
        actual, guessed, hits = (weights @ table for table in sums)
        total = actual.sum(1)
        by_luck = (actual * guessed).sum(1) / total**2
        # With one class alone, a constant answer would score perfectly.
        defined = np.where((actual > 0).sum(1) > 1, 1, np.nan)
        scores = {"balanced_accuracy": defined * np.nanmean(hits / actual, 1)}
        if curves:
            auroc, auc_pr = np.nanmean([curve(weights) for curve in curves], axis=0)
            scores |= {"auroc": auroc, "auc_pr": defined * auc_pr}
        return scores | {
            "kappa": defined * (hits.sum(1) / total - by_luck) / (1 - by_luck),
            "f1": defined * np.nanmean((2 * hits / (actual + guessed))[:, ranked], 1),
        }

    return score


def _for_ranking(
    positive: np.ndarray, scores: np.ndarray, unit: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from counts to the areas under the ROC and precision-recall curves."""
    # Only the scores of positives are thresholds that matter, so all between two of them are one.
    levels = np.unique(-scores[positive > 0])
    steps = np.searchsorted(levels, -scores) + np.searchsorted(levels, -scores, "right")
    by_step = [sparse.csr_array((x, (steps, unit))) for x in (positive, 1 - positive)]

    def areas(weights: np.ndarray) -> np.ndarray:
        true, false = ((table @ weights.T).T for table in by_step)
        found, alarms = true.cumsum(1), false.cumsum(1)
        roc = (false * (found - true / 2)).sum(1) / (found[:, -1] * alarms[:, -1])
        precision = found / np.maximum(found + alarms, 1e-12)
        return np.array([roc, (true * precision).sum(1) / found[:, -1]])

    return areas


def _for_values(
    y: np.ndarray, predicted: np.ndarray, unit: np.ndarray, centres: np.ndarray | float
) -> Scorer:
    errors, level = np.abs(y - predicted)[:, 0], np.abs(y).max()
    y, predicted = y[:, 0], (predicted - centres)[:, 0]

    def score(weights: np.ndarray) -> Scores:
        weights = weights[:, unit] / weights[:, unit].sum(1, keepdims=True)
        a, b = (x - (weights @ x)[:, None] for x in (y, predicted))
        spreads = [np.sqrt((weights * x**2).sum(1)) for x in (a, b)]
        varies = [spread > 1e-9 * level for spread in spreads]
        r = np.where(varies[1], (weights * a * b).sum(1) / (spreads[0] * spreads[1]), 0)
        return {"mae": weights @ errors, "r": np.where(varies[0], r, np.nan)}

    return score
