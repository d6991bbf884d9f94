"""A fitted network, with all that it needs to be used on new data."""

from dataclasses import dataclass, field, replace
from typing import Any

import mne
import numpy as np

from ..dataset import Targets
from ..model.luna import Luna
from ..runtime.runner import Runner
from ..windows import Windowing, Windows
from ..windows.annotations import between
from ..windows.conditions import SLACK_SECONDS, Conditions
from .probe import Probe

UNSCORED = "unscored"

Stretches = tuple[np.ndarray, np.ndarray]  # (n, 2) starts and durations; scores, or NaN


@dataclass(eq=False)
class Predictor:
    """A network, what its outputs mean, and what its training windows were like."""

    network: Luna
    targets: Targets
    conditions: Conditions
    events: list[str] = field(default_factory=list)  # the names of those it was trained around
    event_column: str | None = None  # where events.tsv had them
    bad_targets: list[str] = field(default_factory=list)  # BAD annotations that it detects
    # What fitting leaves besides, which is not stored
    probe: Probe | None = None  # if the network is no more than this, on the frozen encoder
    log: np.ndarray | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that files store beside the network."""
        stored = {"targets": self.targets.to_dict(), "conditions": self.conditions.to_dict()}
        events = {"events": self.events, "event_column": self.event_column}
        return stored | events | {"spared": self.bad_targets}

    @classmethod
    def from_dict(cls, network: Luna, stored: dict[str, Any]) -> "Predictor":
        """Undo :meth:`to_dict`."""
        parts = Targets(**stored["targets"]), Conditions.from_dict(stored["conditions"])
        return cls(network, *parts, stored["events"], stored["event_column"], stored["spared"])

    @property
    def columns(self) -> list[str]:
        """A name for each output, for tables."""
        prefix = "predicted" if self.targets.kind == "values" else "probability"
        return [f"{prefix}_{name}" for name in self.targets.names]

    def describe(self, scores: np.ndarray) -> list[str]:
        """Return what to call a stretch: by its class, each of its labels, or its values."""
        if np.isnan(scores).any():
            return [UNSCORED]
        if (kind := self.targets.kind) == "values":
            return [", ".join(f"{value:.4g}" for value in scores)]
        chosen = [scores.argmax()] if kind == "classes" else np.flatnonzero(scores > 0.5)
        return [str(self.targets.names[index]) for index in chosen]

    def open(self, raw: mne.io.BaseRaw, options: Windowing) -> Windows:
        """Plan windows at the onsets of events, or else throughout."""
        if self.conditions.around_events and self.conditions.tmin is None:
            raise ValueError(
                "This model was fitted on an array, so it does not know where its trials begin. "
                "Fit it on Epochs, or with tmin=."
            )
        if options.onsets is None and self.conditions.around_events:
            raise ValueError(
                "This model was trained on epochs around events, so it needs events=. If those "
                "epochs were not tied to events, fit it with around_events=False."
            )
        return self.conditions.open(raw, replace(options, bad_targets=self.bad_targets))

    def score(
        self,
        runner: Runner,
        raw: mne.io.BaseRaw,
        onsets: np.ndarray | None,
        windows: Windows | None,
    ) -> Stretches:
        """Score the windows, if any, at each onset; or else those and the stretches between."""
        starts = onsets if onsets is not None else windows.onsets if windows else np.empty(0)
        scores = np.full((len(starts), len(self.columns)), np.nan)
        if windows:
            rows, outputs = runner.run(runner.logits, windows)
            scores[rows] = self.targets.decode(outputs)
        spans = (starts + (self.conditions.tmin or 0))[:, None] + [0, self.conditions.duration]
        if onsets is None:
            known = ~np.isnan(scores).any(1)
            rest = [g for g in between(spans[known], raw.duration) if g[1] - g[0] > SLACK_SECONDS]
            spans = np.vstack([spans[known], *rest])
            scores = np.vstack([scores[known], np.full((len(rest), scores.shape[1]), np.nan)])
        order, spans = np.argsort(spans[:, 0], kind="stable"), spans.clip(0, raw.duration)
        return np.diff(spans[order], prepend=0), scores[order]
