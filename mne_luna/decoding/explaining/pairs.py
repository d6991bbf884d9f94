"""Choosing the trials that lend their parts, and those that take them."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from ...dataset import WindowSet


class Pair(NamedTuple):
    """Two windows with different labels, and a third that takes a part of each in turn."""

    first: int
    second: int
    host: int


def choose_pairs(
    windows: WindowSet, rows: np.ndarray, n: int, rng: np.random.Generator
) -> list[Pair]:
    """Return up to ``n`` pairs, spread evenly over the subjects. No window lends twice."""
    rows = rng.permutation(rows)
    order = np.argsort(windows.subject[rows], kind="stable")
    each = np.split(rows[order], np.flatnonzero(np.diff(windows.subject[rows[order]])) + 1)
    each = [each[i] for i in rng.permutation(len(each))]

    def within(own: np.ndarray) -> Iterator[Pair]:
        for a, b in _unlike(windows.label[own]) if len(own) > 2 else ():
            yield Pair(own[a], own[b], rng.choice(np.delete(own, [a, b])))

    def between(a: int, b: int) -> Iterator[Pair]:
        others = np.delete(np.arange(len(each)), [a, b]) if len(each) > 2 else [a, b]
        for first, second in zip(each[a], each[b], strict=False):
            if len(hosts := np.setdiff1d(each[rng.choice(others)], [first, second])):
                yield Pair(first, second, rng.choice(hosts))

    if windows.has_label_of_subjects:
        queues = [between(*pair) for pair in _unlike(windows.label[[own[0] for own in each]])]
    else:
        queues = [within(own) for own in each]
    return list(islice(filter(None, chain.from_iterable(zip_longest(*queues))), n))


def _unlike(labels: np.ndarray) -> Iterator[tuple[int, int]]:
    """Match each place with an earlier one that has another label, as far as there is one."""
    waiting: list[int] = []
    for place, label in enumerate(labels):
        if waiting and np.any(labels[waiting[-1]] != label):
            yield waiting.pop(), place
        else:
            waiting.append(place)
