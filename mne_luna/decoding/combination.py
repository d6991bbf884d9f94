"""Linear models on the standard features, and the weights that join them with LUNA's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..model.layers import in_float32
from ..training.options import FEATURES, LUNA
from ..windows.timeline import Timeline
from .context import Context
from .features import Features, Layout
from .features.scaling import Scaler, aligned
from .stacking import Stack

COMBINED = "combined"
# The views whose values do not shift with the choice of electrodes
PORTABLE = {LUNA, "spectrum", "covariance", "covariance, 8–30 Hz", "waveform", "waveform, z-scored"}
SAME_MONTAGE = 0.8  # of the electrodes; with fewer, only those views are read


class Stacks(NamedTuple):
    """One method's weights for the training montage, for a part of it, and for any other."""

    same: Stack
    smaller: Stack
    other: Stack

    @staticmethod
    def index_for(coverage: np.ndarray | float) -> np.ndarray:
        """Return which of them suits a recording with this coverage of the layout."""
        return np.add(coverage < SAME_MONTAGE, coverage == 0, dtype=int)


def kind_of(view: str) -> str:
    """Return the set of features that a view belongs to."""
    return view.partition(",")[0]


@dataclass(frozen=True, eq=False)
class Probe:
    """A linear model on one view."""

    scaler: Scaler
    coefficients: Tensor  # (features, outputs)
    bias: Tensor
    limits: Tensor | None = None  # (2, outputs): its weight was not earned by anything far beyond

    def __call__(self, x: Tensor) -> Tensor:
        """Return the outputs."""
        with in_float32(x):
            outputs = self.scaler(x) @ self.coefficients.to(x.device) + self.bias.to(x.device)
        return outputs if self.limits is None else outputs.clamp(*self.limits.to(x.device))


@dataclass(frozen=True, eq=False)
class Combination:
    """What turns features, among which LUNA's are the network's outputs, into a prediction."""

    layout: Layout
    probes: dict[str, Probe]
    methods: dict[str, Stacks]
    shares: dict[str, float]  # how much of the combined outputs' spread is from each set
    align: bool
    contexts: dict[str, Context]  # for each method, if windows see their neighbours

    def outputs(self, features: Features, subject: np.ndarray | None = None) -> Features:
        """Return the outputs of each view; if it aligns, the rows must be whole subjects."""
        if self.align:
            assert subject is not None
            features = {name: aligned(name, x, subject) for name, x in features.items()}
        return {k: self.probes[k](x) if k in self.probes else x for k, x in features.items()}

    def weighed(self, method: str, outputs: Features, coverage: np.ndarray) -> Tensor:
        """Return a method's answer, by each row's ``coverage`` of the layout."""
        which = torch.from_numpy(Stacks.index_for(coverage))
        each = torch.stack([stack(outputs) for stack in self.methods[method]], 1)
        return each[torch.arange(len(each)), which.to(each.device)]

    def in_context(self, method: str, answer: Tensor, timeline: Timeline) -> Tensor:
        """Return a method's answer once windows have seen their neighbours, if they do."""
        return self.contexts[method](answer, timeline) if self.contexts else answer

    @property
    def kinds(self) -> set[str]:
        """The sets of features that the combined method reads."""
        return set(map(kind_of, self.methods[COMBINED].same.weights))

    @property
    def relies_on_unit(self) -> bool:
        """Whether it reads the size of the signals, as all but LUNA do."""
        return self.kinds != {LUNA}

    def to_keep(self) -> "Combination":
        """Return just the combined method, without LUNA's probe, which the network holds."""
        probes = {k: v for k, v in self.probes.items() if kind_of(k) in self.kinds - {LUNA}}
        contexts = {k: context for k, context in self.contexts.items() if k == COMBINED}
        methods = {COMBINED: self.methods[COMBINED]}
        return replace(self, probes=probes, methods=methods, contexts=contexts)

    def to_dict(self) -> dict[str, Any]:
        """Return the plain fields that files store."""
        stacks = {k: stack.to_dict() for k, stack in self.methods[COMBINED]._asdict().items()}
        stored = {"layout": self.layout.to_dict(), "views": list(self.probes), "stacks": stacks}
        n = len(self.contexts[COMBINED].weights) // 2 if self.contexts else 0
        return stored | {"shares": self.shares, "align": self.align, "context": n}

    def tensors(self) -> dict[str, Tensor]:
        """Return the arrays that files store."""
        found: dict[str, Tensor] = {}
        for index, probe in enumerate(self.probes.values()):
            own = {"centre": probe.scaler.centre, "spread": probe.scaler.spread}
            own |= {"factors": probe.scaler.factors, "limits": probe.limits}
            own |= {"coefficients": probe.coefficients, "bias": probe.bias}
            found |= {f"{index}.{name}": x for name, x in own.items() if x is not None}
        if context := self.contexts.get(COMBINED):
            found |= {"context.weights": context.weights, "context.bias": context.bias}
        return found

    @classmethod
    def from_dict(cls, stored: dict[str, Any], tensors: Mapping[str, Tensor]) -> "Combination":
        """Undo :meth:`to_dict` and :meth:`tensors`."""
        probes = {}
        for i, name in enumerate(stored["views"]):
            scaler = Scaler(tensors[f"{i}.centre"], tensors.get(f"{i}.spread"))
            scaler = replace(scaler, factors=tensors.get(f"{i}.factors"))
            linear = (tensors[f"{i}.{part}"] for part in ("coefficients", "bias", "limits"))
            probes[name] = Probe(scaler, *linear)
        stacks = Stacks(**{name: Stack(**own) for name, own in stored["stacks"].items()})
        layout = Layout.from_dict(stored["layout"])
        parts = (tensors[f"context.{part}"] for part in ("weights", "bias"))
        contexts = {COMBINED: Context(*parts)} if stored["context"] else {}
        return cls(layout, probes, {COMBINED: stacks}, stored["shares"], stored["align"], contexts)


def shares_of(stack: Stack, outputs: Features) -> dict[str, float]:
    """Return the spread of each set's part in a stack's sum, as shares that add up to 1."""
    parts: dict[str, Any] = {}
    for view, weight in stack.weights.items():
        parts[kind_of(view)] = parts.get(kind_of(view), 0) + weight * outputs[view]
    spreads = {
        k: float(parts[k].std(0, correction=0).norm()) + 1e-30 for k in FEATURES if k in parts
    }
    return {name: spread / sum(spreads.values()) for name, spread in spreads.items()}
