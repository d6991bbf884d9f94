"""Which windows a recording's labelled events give."""

import math

import numpy as np

from ..windows.annotations import between

# Tables round their times, often to the millisecond.
ROUNDING = 2e-3

Placed = tuple[np.ndarray, np.ndarray]  # ascending onsets, and the label of each


def undisputed(onsets: np.ndarray, labels: np.ndarray) -> Placed:
    """Return one window for each moment, unless its labels disagree."""
    pairs = np.unique(np.column_stack([onsets, labels]).reshape(-1, 2), axis=0)
    _, first, counts = np.unique(pairs[:, 0], return_index=True, return_counts=True)
    return pairs[first[counts == 1], 0], pairs[first[counts == 1], 1]


def inside_spans(
    spans: np.ndarray, labels: np.ndarray, window: float, until: float | None, others: np.ndarray
) -> Placed:
    """Tile each of (n, 2) spans with windows that no span of another label reaches into.

    The time outside them and the ``others`` gets label 0, if ``until`` says when that ends.
    """
    if until is not None:
        rest = np.array(list(between(np.vstack([spans, others]), until))).reshape(-1, 2)
        spans, labels = np.vstack([spans, rest]), np.r_[labels, np.zeros(len(rest))]
    starts, kinds = [], []
    order = np.argsort(spans[:, 0], kind="stable")
    spans, labels = _joined_if_short(spans[order], labels[order], window)
    reach = np.maximum.accumulate(spans[:, 1]) if len(spans) else spans[:, 1]
    for (start, stop), label in zip(spans, labels, strict=True):
        near = slice(np.searchsorted(reach, start), np.searchsorted(spans[:, 0], stop))
        rivals = spans[near][labels[near] != label] - start
        for begin, end in between(rivals + np.array([ROUNDING, -ROUNDING]), stop - start):
            count = math.floor((end - begin + 3 * ROUNDING) / window)
            first = start + begin + (ROUNDING if begin else 0)
            starts += (first + window * np.arange(count)).tolist()
            kinds += [label] * count
    return undisputed(np.array(starts), np.array(kinds))


def _joined_if_short(
    spans: np.ndarray, labels: np.ndarray, window: float
) -> tuple[np.ndarray, np.ndarray]:
    """Join ascending spans of one label that follow on each other, and hold no window alone."""
    is_short = spans[:, 1] - spans[:, 0] + 3 * ROUNDING < window
    abuts = (np.abs(spans[1:, 0] - spans[:-1, 1]) <= ROUNDING) & (labels[1:] == labels[:-1])
    ends = ~(abuts & is_short[1:] & is_short[:-1])
    first, last = np.r_[True, ends][: len(spans)], np.r_[ends, True][: len(spans)]
    return np.column_stack([spans[first, 0], spans[last, 1]]), labels[first]


def tile_stride(
    gaps: np.ndarray, length: float, slack: float, n_between: np.ndarray | int = 0
) -> float | None:
    """Return the step of windows that were cut one after another, as sleep stages are; or None.

    ``gaps`` are the seconds from each to the next, with ``n_between`` known to have been left out.
    """
    counts = np.rint(gaps / length).clip(1)
    abut = (np.abs(gaps / counts - length) < slack) & ((counts == 1) | (counts == n_between + 1))
    if not abut.any() or abut.mean() < 0.5:
        return None
    return float(np.median((gaps / counts)[abut]).round(6))
