"""Bringing a view of the features to a common scale, for all windows or for each subject."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...training.options import LUNA
from .matrices import inverse_root, logarithm, solved, upper

CLIP = 4.0  # an artifact must not decide a linear model's answer
MAX_ROWS = 384  # enough for a centre and a spread
N_FACTORS = 32


@dataclass(frozen=True, eq=False)
class Scaler:
    """Standardises features; or, without a ``spread``, maps matrices to their tangent space."""

    centre: Tensor
    spread: Tensor | None
    clip: float = CLIP
    factors: Tensor | None = None  # (features, k): how the scaled features vary together

    @classmethod
    def fit(cls, name: str, x: Tensor) -> "Scaler":
        """Return the scaler for a view, from its training rows."""
        x = x[np.random.default_rng(0).permutation(len(x))[:MAX_ROWS]]
        plain = cls._without_factors(name, x)
        return (
            plain
            if name == LUNA or x.shape[-2] == 1
            else replace(plain, factors=_factors(plain(x)))
        )

    @classmethod
    def _without_factors(cls, name: str, x: Tensor) -> "Scaler":
        if name.startswith("covariance"):
            return cls(_mean_matrices(x), None)
        # By percentiles, which artifacts leave alone. NaN is sorted to the end.
        ordered, last = np.sort(x.numpy(), axis=0), (~x.isnan()).sum(0, keepdim=True).numpy() - 1
        least, low, high, most = (
            np.take_along_axis(ordered, np.rint(share * last).astype(int), 0)[0]
            for share in (0, 0.1, 0.9, 1)
        )
        centre = np.nan_to_num((low + high) / 2)
        spread = np.maximum((high - low) / 2.56, (most - least) / 100)
        spread = np.where(spread > 1e-5 * np.abs(centre), spread, 1)
        clip = np.inf if name == LUNA else CLIP  # the network's readout is linear
        return cls(torch.from_numpy(centre), torch.from_numpy(spread), clip)

    def __call__(self, x: Tensor) -> Tensor:
        """Return (n, features). Those of absent electrodes are what the others suggest."""
        centre, unknown = self.centre.to(x.device), x.isnan()
        if self.spread is None:
            recentred = _recentred(x, centre, lambda: self._whitening.to(x.device))
            scaled, unknown = upper(_logarithms(recentred)), upper(x).isnan()
        else:
            scaled = (x - centre).div_(self.spread.to(x.device)).nan_to_num_(0)
            scaled.clamp_(-self.clip, self.clip)
        if self.factors is None:
            return scaled.flatten(1)
        return _filled(scaled.flatten(1), unknown.flatten(1), self.factors.to(x.device))

    @cached_property
    def _whitening(self) -> Tensor:
        return inverse_root(self.centre)


def aligned(name: str, x: Tensor, subject: np.ndarray) -> Tensor:
    """Take out each subject's mean; of covariances, by moving it to the identity."""
    result = torch.empty_like(x)
    order = np.argsort(subject, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(subject[order])) + 1):
        own = x[rows]
        if name.startswith("covariance"):
            result[rows] = _recentred(own, _mean_matrices(own)).where(~own.isnan(), torch.nan)
        else:
            result[rows] = own - own.nanmean(0)
    return result


def _factors(x: Tensor) -> Tensor:
    """Return the loadings of probabilistic PCA, in units of the noise that it leaves."""
    powers, vectors = torch.linalg.eigh(x @ x.T / len(x))
    n_factors = min(N_FACTORS, x.shape[0] // 4, x.shape[1] // 2)
    noise = powers[: len(x) - n_factors].sum().clamp(min=1e-6) / x.shape[1]
    return x.T @ vectors[:, len(x) - n_factors :] / (len(x) * noise).sqrt()


def _filled(x: Tensor, unknown: Tensor, factors: Tensor) -> Tensor:
    """Replace unknown features by their expectation, given the rest of their row."""
    if torch.compiler.is_exporting():  # a graph cannot choose its rows
        return x.where(~unknown, _expected(x[:, None], unknown, factors)[:, 0])
    rows_by_gap = defaultdict(list)
    for row in unknown.any(1).nonzero()[:, 0].tolist():
        rows_by_gap[unknown[row].cpu().numpy().tobytes()].append(row)
    for rows in rows_by_gap.values():
        x[rows] = x[rows].where(~unknown[rows], _expected(x[rows], unknown[rows[0]], factors))
    return x


def _expected(x: Tensor, unknown: Tensor, factors: Tensor) -> Tensor:
    """Return what the factors make of (..., n, features) rows that lack (..., features)."""
    seen = factors * ~unknown[..., None]
    precision = seen.mT @ seen + torch.eye(seen.shape[-1]).to(x)
    return solved(precision, (x @ seen).mT).mT @ factors.T


def _mean_matrices(x: Tensor) -> Tensor:
    """Return the log-Euclidean mean of (n, bands, C, C), of what is known of each entry."""
    from pyriemann.geometry.base import expm

    logarithms = _logarithms(_completed(x, x.isnan())).where(~x.isnan(), torch.nan)
    return expm(logarithms.nanmean(0).nan_to_num(0))


def _recentred(x: Tensor, centre: Tensor, whole: Callable[[], Tensor] | None = None) -> Tensor:
    """Whiten matrices by a mean; one that lacks electrodes, by that part of the mean.

    ``whole`` gives the inverse root of the mean, if that is known.
    """

    def in_part(x: Tensor) -> Tensor:
        whitening = inverse_root(_completed(centre, x.isnan()))
        return whitening @ _completed(x, x.isnan()) @ whitening

    if torch.compiler.is_exporting():
        return in_part(x)
    whitening = whole() if whole else inverse_root(centre)
    result = whitening @ x @ whitening
    if (rows := x.isnan().flatten(1).any(1)).any():
        result[rows] = in_part(x[rows])
    return result


def _completed(x: Tensor, unknown: Tensor) -> Tensor:
    """Give unknown electrodes a variance of their own, which is 0 in the tangent space."""
    return torch.where(unknown, torch.eye(x.shape[-1]).to(x), x)


def _logarithms(x: Tensor) -> Tensor:
    # Rounding can leave the matrix of a huge artifact without a logarithm.
    floor = 1e-6 * x.diagonal(0, -2, -1).mean(-1)[..., None, None]
    return logarithm(x + floor * torch.eye(x.shape[-1]).to(x)).nan_to_num(0, 0, 0)
