"""Deriving the model's channels from the recorded ones."""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..utils.checks import listing
from .montages import SYNONYMS
from .sites import Layout, Site

REFERENCES = (None, "average", "tcp")
TCP = (  # noqa: SIM905
    "FP1-F7 F7-T3 T3-T5 T5-O1 FP2-F8 F8-T4 T4-T6 T6-O2 T3-C3 C3-CZ CZ-C4 C4-T4 "
    "FP1-F3 F3-C3 C3-P3 P3-O1 FP2-F4 F4-C4 C4-P4 P4-O2 A1-T3 T4-A2"
).split()

Terms = list[tuple[int, int]]  # rows to add up, and their signs


@dataclass(frozen=True)
class Derivation:
    """Which recorded channels to read, and how they give the model's channels."""

    inputs: list[str]
    sites: Mapping[str, tuple[Site, ...]]
    averaged: list[int] | None = None
    sums: list[Terms] | None = None

    @property
    def bipolar(self) -> np.ndarray:
        """Which of the model's channels are pairs."""
        return np.array([len(sites) == 2 for sites in self.sites.values()])

    @property
    def electrodes(self) -> list[str]:
        """The model's channels under names that do not depend on the vendor's spelling."""
        return ["-".join(site.electrode for site in sites) for sites in self.sites.values()]

    def apply(self, data: np.ndarray) -> np.ndarray:
        """Map (..., inputs, samples) to (..., channels, samples), reusing ``data``."""
        if self.averaged is not None:
            # From one of them first, so that identical channels leave zeros, not rounding.
            some = data[..., self.averaged, :] - data[..., self.averaged[:1], :]
            data[..., self.averaged, :] = some - some.mean(-2, keepdims=True)
        if self.sums is None:
            return data
        rows = [sum(sign * data[..., row, :] for row, sign in terms) for terms in self.sums]
        return np.stack(rows, axis=-2)


def derive(layout: Layout, reference: str | None) -> Derivation:
    """Return the derivation for a ``reference=`` argument."""
    if reference == "tcp":
        return _tcp(layout)
    if reference == "average":
        return _average(layout)
    return Derivation(list(layout.sites), layout.sites)


def _average(layout: Layout) -> Derivation:
    """Subtract the mean of the unipolar channels from each; pairs have no reference."""
    rows = [row for row, sites in enumerate(layout.sites.values()) if len(sites) == 1]
    if len(rows) < 2:
        raise ValueError(
            "reference='average' needs at least two unipolar channels, but the channels are "
            f"{listing(layout.sites)}. Use unipolar data, or leave reference=None."
        )
    return Derivation(list(layout.sites), layout.sites, averaged=rows)


def _tcp(layout: Layout) -> Derivation:
    """Follow the recorded differences from each pair's anode to its cathode."""
    steps: dict[str, list[tuple[str, str, int]]] = defaultdict(list)
    places: dict[str, Site] = {}
    for name, sites in layout.sites.items():
        places |= {site.electrode: site for site in sites}
        ends = [site.electrode for site in sites] + [f"~{layout.labels[name].reference}"]
        steps[ends[0]].append((ends[1], name, 1))
        steps[ends[1]].append((ends[0], name, -1))
    paths, pairs = {}, {}
    for pair in TCP:
        anode, cathode = (SYNONYMS.get(e, e) for e in pair.split("-"))
        if path := _shortest_path(steps, anode, cathode):
            paths[pair], pairs[pair] = path, (places[anode], places[cathode])
    if not paths:
        raise ValueError(
            f"reference='tcp' needs both ends of at least one of {listing(TCP, 4)}, but the "
            f"channels are {listing(layout.sites)}. Leave reference=None, or give the "
            "channels their 10-20 names."
        )
    used = {name for path in paths.values() for name, _ in path}
    inputs = [name for name in layout.sites if name in used]
    sums = [[(inputs.index(name), sign) for name, sign in path] for path in paths.values()]
    return Derivation(inputs, pairs, sums=sums)


def _shortest_path(
    steps: Mapping[str, list[tuple[str, str, int]]], start: str, end: str
) -> list[tuple[str, int]] | None:
    paths: dict[str, list[tuple[str, int]]] = {start: []}
    queue = deque([start])
    while queue and end not in paths:
        here = queue.popleft()
        for there, name, sign in sorted(steps.get(here, [])):
            if there not in paths:
                paths[there] = [*paths[here], (name, sign)]
                queue.append(there)
    return paths.get(end)
