"""Setting labelled windows aside, by person or in time, with every class on each side.

``strata`` has each window's class; for other targets it is all zeros. Results are masks.
"""

from collections import defaultdict

import numpy as np

HELD_OUT_SHARE = 0.2


def hold_out_groups(groups: np.ndarray, strata: np.ndarray, seed: int) -> np.ndarray:
    """Choose a fifth of the groups, but never the last one of a class; so perhaps none."""
    index, piles = _piles(groups, strata, seed)
    counts = [max(1, round(HELD_OUT_SHARE * len(pile))) * (len(pile) > 1) for pile in piles]
    held = np.isin(index, [g for pile, n in zip(piles, counts, strict=True) for g in pile[:n]])
    for lost in np.setdiff1d(strata, strata[~held]):
        held &= index != index[strata == lost][0]
    return held


def deal_groups(groups: np.ndarray, strata: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Return each window's fold, with the groups of each class dealt out in turn."""
    index, piles = _piles(groups, strata, seed)
    return (np.argsort([group for pile in piles for group in pile]) % n_folds)[index]


def hold_out_blocks(strata: np.ndarray) -> np.ndarray:
    """Choose the last fifth of each class, but never all of it."""
    place, size = _places(strata)
    return place >= np.maximum(1, size - np.maximum(1, np.rint(HELD_OUT_SHARE * size)))


def deal_blocks(strata: np.ndarray, n_folds: int) -> np.ndarray:
    """Return each window's fold, with each class cut into consecutive blocks."""
    place, size = _places(strata)
    return place * n_folds // size


def at_most(n_windows: int, strata: np.ndarray, seed: int, *, balanced: bool) -> np.ndarray:
    """Choose so many windows at random, of every class; if ``balanced``, of each about as many."""
    keys = np.random.default_rng(seed).random(len(strata))
    if balanced:
        keys *= np.bincount(strata)[strata]
    keys[np.unique(strata, return_index=True)[1]] = -1
    return np.sort(np.argsort(keys)[:n_windows])


def overlapping(
    owners: np.ndarray, onsets: np.ndarray, length: float, held: np.ndarray
) -> np.ndarray:
    """Tell which other windows share a sample with a held one."""
    times = onsets + owners * (np.ptp(onsets) + 2 * length)  # recordings never meet
    taken, reach = np.sort(times[held]), length - 5e-3  # neighbours meet to within rounding
    return (np.searchsorted(taken, times + reach) > np.searchsorted(taken, times - reach)) & ~held


def _piles(groups: np.ndarray, strata: np.ndarray, seed: int) -> tuple[np.ndarray, list[list[int]]]:
    """Number the groups, and shuffle them into a pile for the class that is rarest among each."""
    index = np.unique(groups, return_inverse=True)[1]
    has = np.zeros((index.max() + 1, strata.max() + 1), bool)
    has[index, strata] = True
    rarest = np.where(has, has.sum(0), np.inf).argmin(1)
    piles = defaultdict(list)
    for group in np.random.default_rng(seed).permutation(len(has)).tolist():
        piles[rarest[group]].append(group)
    return index, [piles[stratum] for stratum in sorted(piles)]


def _places(strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each window's place in its class, and the size of that class."""
    sizes = np.bincount(strata)
    ranks = np.argsort(np.argsort(strata, kind="stable"))
    return ranks - (np.cumsum(sizes) - sizes)[strata], sizes[strata]
