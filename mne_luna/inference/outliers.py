"""Ranking recordings or windows by how far they are from the others."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..utils.checks import check_choice
from ..utils.logs import warn
from ..windows.quality import MEASURES
from .ranking import Ranking
from .search import standardised

if TYPE_CHECKING:
    from .embeddings import Embeddings

LEAST = 3  # of which one could be the odd one out
FLAT = 100.0  # the score of a channel that is flat throughout
ENOUGH = 5  # recordings with an electrode, to know what is usual there
# The least spread that counts, so that recordings which agree closely do not make trifles stand out
FLOORS = {"size": 0.2, "hum": 0.25, "noise": 0.15, "agreement": 0.1}
# What it means if a measure is too low and too high, of all channels and of one
OF_ALL = {
    "size": ("small signals: check the gain", "large signals: check the gain"),
    "hum": ("", "mains hum"),
    "noise": ("", "noisy signals"),
    "agreement": ("channels do not match their neighbours: check their order", ""),
}
OF_ONE = {
    "size": ("{} is small", "{} is large"),
    "hum": ("", "{} has mains hum"),
    "noise": ("", "{} is noisy"),
    "agreement": ("{} does not match its neighbours: swapped or loose", ""),
}

Finding = tuple[np.ndarray, str, np.ndarray | None]  # scores, their reason, and whose they are


def rank_outliers(emb: "Embeddings", by: str) -> Ranking:
    """Score each unit by the measure in which it is furthest from the others."""
    check_choice("by", by, dict.fromkeys(["recording", "window", "subject", *emb.entities]))
    if by == "window":
        groups, columns = None, emb.describe_rows(np.arange(len(emb)))
    else:
        name = "file" if by == "recording" else by
        labels, index = np.unique_inverse(emb.entities.get(name, np.full(len(emb), "")))
        if name != "file" and not any(labels):
            raise ValueError(f"These embeddings do not name their {name}. Pass by='recording'.")
        groups = np.split(np.argsort(index, kind="stable"), np.bincount(index).cumsum()[:-1])
        columns = {name: labels}
    if (n := len(emb if groups is None else groups)) < LEAST:
        raise ValueError(
            f"Finding outliers needs at least {LEAST} items to compare, but by={by!r} gives {n}. "
            "Add recordings with concatenate_embeddings, or pass by='window'."
        )
    if emb.quality is None or np.isnan(emb.quality.values[..., 0]).all(1).any():
        warn(
            "Some of these embeddings were saved without measures of channel quality, so bad "
            "channels may be missed. Embed them again with overwrite=True."
        )
    scores, reasons = np.full(n, -np.inf), np.full(n, "", object)
    for found, reason, names in (_in_embedding(emb, groups), *_in_channels(emb, groups)):
        worse = np.flatnonzero(found > scores)
        scores[worse] = found[worse]
        reasons[worse] = reason if names is None else [*map(reason.format, names[worse])]
    order, columns = np.argsort(-scores, kind="stable"), columns | {"score": scores}
    return Ranking({k: x[order] for k, x in (columns | {"reason": reasons.astype(str)}).items()})


def _in_embedding(emb: "Embeddings", groups: list[np.ndarray] | None) -> Finding:
    scale = standardised(emb.data)
    parts = groups or np.array_split(np.arange(len(emb)), -(-len(emb) // 1024))
    each = (scale(emb.data[rows]) for rows in parts)
    distances = [np.linalg.norm(x.mean(0)[None] if groups else x, axis=1) for x in each]
    return _scores(np.log(np.concatenate(distances) + 1e-6), 0.15), "unusual signals", None


def _in_channels(emb: "Embeddings", groups: list[np.ndarray] | None) -> Iterator[Finding]:
    if emb.quality is None:
        return
    names, values = emb.quality
    for index, measure in enumerate(MEASURES):
        x = values[..., index].astype(np.float32)
        if (is_flat := np.isneginf(x)).any():
            shares = np.array([is_flat[rows].mean(0) for rows in groups]) if groups else is_flat
            worst = shares.max(1).astype(float)
            yield np.where(worst > 0, FLAT * worst, np.nan), "{} is flat", names[shares.argmax(1)]
            x[is_flat] = np.nan
        x = np.array([_median(x[rows], 0) for rows in groups]) if groups else x
        level = _median(x, 1)
        x -= level[:, None]
        if measure == "size":
            sizes = level
        elif measure == "noise":  # or a wrong gain would pass for noise
            level = level - sizes
        x -= np.where(np.isfinite(x).sum(0) >= ENOUGH, _median(x, 0), 0)
        of_all, of_each = _scores(level, FLOORS[measure]), _scores(x, FLOORS[measure])
        # The worst of many channels is some way out by chance.
        allowance = np.sqrt(2 * np.log(np.isfinite(x).sum(1).clip(1)))
        for sign, for_all, for_one in zip((-1, 1), OF_ALL[measure], OF_ONE[measure], strict=True):
            if for_all:
                own = np.nan_to_num(sign * of_each, nan=-np.inf)
                yield sign * of_all, for_all, None
                yield own.max(1) - allowance, for_one, names[own.argmax(1)]


def _scores(x: np.ndarray, least_spread: float) -> np.ndarray:
    """Return distances from the median, in standard deviations that outliers do not widen."""
    x = x - _median(x.ravel(), 0)
    return x / np.fmax(least_spread, 1.48 * _median(np.abs(x).ravel(), 0))


def _median(x: np.ndarray, axis: int) -> np.ndarray:
    """Return the lower median of what is known, or NaN."""
    middle = (np.sum(~np.isnan(x), axis, keepdims=True) - 1).clip(0) // 2
    return np.take_along_axis(np.sort(x, axis), middle, axis).squeeze(axis)
