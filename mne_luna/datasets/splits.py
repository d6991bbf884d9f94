"""Splitting a corpus so that no person is on both sides."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..utils.logs import warn
from .corpus import Corpus
from .sampling import Span

VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Split:
    """Each side's windows, by the index of their source."""

    training: dict[int, Span]
    validation: dict[int, Span]

    def digest(self) -> str:
        """Return what changes with any window, or with its side."""
        spans = [[(e.digest, r) for e, r in side.values()] for side in vars(self).values()]
        return hashlib.sha256(repr(spans).encode()).hexdigest()[:16]


def split_by_person(corpus: Corpus, people: Sequence[str], seed: int) -> Split:
    """Hold out some people; if there is only one, hold out the last of their windows."""
    spans = {i: (entry, range(entry.n_windows)) for i, entry in sorted(corpus.entries.items())}
    who = merge_copies([people[i] for i in spans], [entry.digest for entry, _ in spans.values()])
    if len(set(who)) == 1 < len({people[i] for i in spans}):
        warn("All people share identical recordings, so validation repeats training data.")
        who = [people[i] for i in spans]
    sizes = [len(rows) for _, rows in spans.values()]
    if len(set(who)) > 1:
        held = _hold_out(who, sizes, VALIDATION_SHARE, seed)
        validation = {i: spans[i] for i, person in zip(spans, who, strict=True) if person in held}
        return Split({i: span for i, span in spans.items() if i not in validation}, validation)
    if sum(sizes) < 2:
        raise ValueError("There is only one usable window. Pass more data, or a shorter window=.")
    warn("All recordings are of one person, so validation uses the last tenth of their windows.")
    split, room = Split({}, {}), sum(sizes) - max(1, round(VALIDATION_SHARE * sum(sizes)))
    for index, (entry, rows) in spans.items():
        for side, some in ((split.training, rows[:room]), (split.validation, rows[room:])):
            if some:
                side[index] = entry, some
        room = max(0, room - len(rows))
    return split


def merge_copies(people: Sequence[str], digests: Sequence[str]) -> list[str]:
    """Give one label to people who share a recording: copies are of one person."""
    same, first_owner = DisjointSet(people), dict[str, str]()
    for person, digest in zip(people, digests, strict=True):
        same.merge(first_owner.setdefault(digest, person), person)
    return [same[person] for person in people]


def _hold_out(people: Sequence[str], sizes: Sequence[int], share: float, seed: int) -> set[str]:
    """Choose at least one person, and never all, with about ``share`` of the windows."""
    totals: Counter[str] = Counter()
    for person, size in zip(people, sizes, strict=True):
        totals[person] += size
    order = np.random.default_rng(seed).permutation(sorted(totals)).tolist()
    chosen, room = set[str](), share * totals.total()
    for person in order:
        if totals[person] <= 2 * room and len(chosen) < len(order) - 1:  # brings it nearer
            chosen.add(person)
            room -= totals[person]
    return chosen or {min(order, key=totals.__getitem__)}
