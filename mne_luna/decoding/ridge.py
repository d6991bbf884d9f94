"""Ridge regression with its penalty chosen on folds, and what it predicts for each held fold."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

# Penalties are powers of 4, in units of a row's mean squared norm.
FIRST_POWER, POWERS = 2, range(-4, 6)
FEW = 4, 64  # the least and the most features of a sparse fit
MOST_OF_ONE = 1.5  # electrode's squared coefficients, over their mean for all

Fold = tuple[np.ndarray, np.ndarray]  # masks of the rows that are fitted on, and that are held


class Ridge:
    """Least squares of ``y`` on ``x`` with weighted rows; outputs are for ``x - centre``.

    It works in the smaller of the two dimensions, and all folds share one product of the data.
    If the features are those of ``n_electrodes`` in turn, it leans on none of them much.
    """

    def __init__(self, x: Tensor, y: Tensor, weight: Tensor, n_electrodes: int = 1) -> None:
        self._n_electrodes = n_electrodes
        self._x, self._y, self._weight = x, y, weight / weight.sum().clamp(min=1e-12)
        self.centre, self._root = self._weight @ x, weight.sqrt()[:, None]
        self._a, self._is_wide = (x - self.centre).mul_(self._root), x.shape[1] > 0.8 * len(x)
        self._gram = self._a @ self._a.T if self._is_wide else self._a.T @ self._a
        self._unit = float(self._gram.trace()) / len(x) + 1e-12

    def fit(self, folds: Sequence[Fold]) -> tuple[Tensor, Tensor]:
        """Return the coefficients, and each row's outputs from a fit that did not see it.

        The penalty is that whose outputs correlate best with ``y``, as their size is set later.
        """
        solvers, best = [self._solver(fitted) for fitted, _ in folds], FIRST_POWER

        @cache
        def held_out(power: int) -> Tensor:
            each = torch.cat([solve(power) for solve in solvers], 1)
            outputs, together = torch.zeros_like(self._y), self._x @ each - self.centre @ each
            for (_, held), some in zip(folds, together.chunk(len(folds), 1), strict=True):
                outputs[torch.from_numpy(held)] = some[torch.from_numpy(held)]
            return outputs

        def improves(step: int) -> bool:
            new, old = (self._correlation(held_out(power)) for power in (best + step, best))
            return new > max(0, old) + 1e-4

        for step in (-1, 1) if folds else ():
            while best + step in POWERS and improves(step):
                best += step
        coefficients = self._solver(np.ones(len(self._x), bool))(best)
        return coefficients, held_out(best) if folds else (self._x - self.centre) @ coefficients

    def _solver(self, fitted: np.ndarray) -> Callable[[int], Tensor]:
        """Return the function from a penalty's power to the coefficients for some rows.

        Those rows are centred on their own, by projecting out their constant.
        """
        mask = torch.from_numpy(fitted)
        ones = torch.nn.functional.normalize(self._root * mask[:, None], dim=0)
        b = self._y * self._root * mask[:, None]
        b = b - ones @ (ones.T @ b)
        if self._is_wide:
            gram, u, right = self._gram[mask][:, mask], ones[mask], b[mask]
            v = gram @ u
            v -= u @ (u.T @ v) / 2
            gram.addmm_(torch.cat([u, v], 1), torch.cat([v, u], 1).T, alpha=-1)
        else:
            rest = torch.cat([self._a[~mask], ones.T @ self._a])
            gram, right = self._gram.addmm(rest.T, rest, alpha=-1), self._a.T @ b
        diagonal = gram.diagonal().clone()

        def solve(power: int) -> Tensor:
            # The floor keeps rounding from costing the matrix its positive sign.
            penalty = max(4.0**power * fitted.mean(), 2e-6 * len(fitted)) * self._unit
            gram.diagonal().copy_(diagonal + penalty)
            found = torch.cholesky_solve(right, torch.linalg.cholesky(gram))
            found = self._a.T @ b.index_put((mask,), found) if self._is_wide else found
            return _spread(found, self._n_electrodes)

        return solve

    def _correlation(self, outputs: Tensor) -> float:
        a, b = (x - self._weight @ x for x in (outputs, self._y))
        products = [float((self._weight @ (p * q)).sum()) for p, q in ((a, b), (a, a), (b, b))]
        return products[0] / (np.sqrt(products[1] * products[2]) + 1e-30)


def sparse_ridge(
    x: Tensor, y: Tensor, weight: Tensor, folds: Sequence[Fold]
) -> tuple[Tensor, Tensor]:
    """Do the same on the few features that stand out, which each fold chooses anew.

    An effect at one frequency or one moment would otherwise drown among all the others.
    """

    def fit(rows: np.ndarray) -> Tensor:
        own = weight * torch.from_numpy(rows)
        share = own / own.sum().clamp(min=1e-12)
        targets = y - share @ y
        variances = (share @ squares - (share @ x).square()).clamp(min=1e-6)
        explained = ((targets.T * share) @ x).square() / variances
        chi_squared = (explained / (share @ targets.square() + 1e-12)[:, None]).amax(0) * rows.sum()
        n_kept = int((chi_squared > 2 * np.log(x.shape[1])).sum().clamp(*FEW))
        columns = chi_squared.argsort(descending=True)[:n_kept]
        found = x.new_zeros(x.shape[1], y.shape[1])
        found[columns] = Ridge(x[:, columns], y, own).fit([])[0]
        return found

    squares, centre = x.square(), weight @ x / weight.sum()
    coefficients = fit(np.ones(len(x), bool))
    outputs = (x - centre) @ coefficients
    for fitted, held in folds:
        outputs[torch.from_numpy(held)] = (x[torch.from_numpy(held)] - centre) @ fit(fitted)
    return coefficients, outputs


def _spread(coefficients: Tensor, n_electrodes: int) -> Tensor:
    """Shrink the coefficients of electrodes that have most of the say, since any may be lost."""
    if n_electrodes == 1:
        return coefficients
    each = coefficients.reshape(n_electrodes, -1)
    sizes = each.square().sum(1, keepdim=True)
    most = MOST_OF_ONE * sizes.mean()
    return (each * (most / sizes.clamp(min=1e-30)).clamp(max=1).sqrt()).view(coefficients.shape)
