"""A fitted network, with all that it needs to be used on new data."""

from dataclasses import dataclass, field
from typing import Any

import mne
import numpy as np
import torch

from ..inference.batching import run_on_windows
from ..inputs.annotations import between
from ..inputs.channels import Channels
from ..inputs.conditions import SLACK_SECONDS, Conditions
from ..inputs.windows import Windows
from ..model.luna import Luna
from ..training.targets import Targets

UNSCORED = "unscored"


@dataclass(frozen=True, eq=False)
class Scored:
    """Stretches of a Raw in the order of time; those that could not be scored have NaN."""

    starts: np.ndarray  # in seconds, on the axis of raw.times
    durations: np.ndarray
    scores: np.ndarray  # (n, outputs) probabilities or values

    def descriptions(self, targets: Targets) -> list[list[str]]:
        """Return what to call each stretch: by its class, each of its labels, or its values."""

        def describe(scores: np.ndarray) -> list[str]:
            if np.isnan(scores).any():
                return [UNSCORED]
            if targets.kind == "values":
                return [", ".join(f"{value:.4g}" for value in scores)]
            chosen = (
                [scores.argmax()] if targets.kind == "classes" else np.flatnonzero(scores > 0.5)
            )
            return [str(targets.names[index]) for index in chosen]

        return [describe(scores) for scores in self.scores]

    def to_annotations(self, raw: mne.io.BaseRaw, targets: Targets) -> mne.Annotations:
        """Return annotations for ``raw.set_annotations``, with the scores as their extras."""
        marks = [(i, text) for i, texts in enumerate(self.descriptions(targets)) for text in texts]
        rows, texts = [i for i, _ in marks], [text for _, text in marks]
        columns = score_columns(targets)
        extras: list[Any] = [
            {} if np.isnan(scores).any() else dict(zip(columns, scores.tolist(), strict=True))
            for scores in self.scores[rows]
        ]
        # MNE counts from the first sample only where there is no date to count from.
        date = raw.info["meas_date"]
        onsets = self.starts[rows] + (raw.first_time if date else 0)
        return mne.Annotations(onsets, self.durations[rows], texts, date, extras=extras)


def score_columns(targets: Targets) -> list[str]:
    """Return a name for each output, for tables."""
    prefix = "predicted" if targets.kind == "values" else "probability"
    return [f"{prefix}_{name}" for name in targets.names]


@dataclass(frozen=True, eq=False)
class Predictor:
    """A network, what its outputs mean, and what its training windows were like."""

    network: Luna
    targets: Targets
    conditions: Conditions
    events: list[str] = field(default_factory=list)  # the names of those it was trained around
    event_column: str | None = None  # where events.tsv had them
    spared: list[str] = field(default_factory=list)  # BAD annotations that it detects

    def to_dict(self) -> dict[str, Any]:
        """Return all but the network as plain values."""
        parts = {"targets": vars(self.targets), "conditions": vars(self.conditions)}
        return {k: v for k, v in vars(self).items() if k != "network"} | parts

    @classmethod
    def from_dict(cls, network: Luna, stored: dict[str, Any]) -> "Predictor":
        """Undo :meth:`to_dict`."""
        targets, conditions = (
            Targets(**stored["targets"]),
            Conditions.from_dict(stored["conditions"]),
        )
        rest = {k: v for k, v in stored.items() if k not in ("targets", "conditions")}
        return cls(network, targets, conditions, **rest)

    def outputs(
        self, network: Luna, channels: Channels, windows: Windows, **how: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the usable windows and their outputs; ``network`` is ours, on its device."""
        positions = torch.tensor(channels.positions, device=how["device"])
        return run_on_windows(lambda x: network.classify(x, positions), windows, **how)

    def open_raw(
        self, raw: mne.io.BaseRaw, onsets: np.ndarray | None, **reading: Any
    ) -> tuple[Channels, Windows]:
        """Plan windows at ascending event onsets, or else throughout."""
        if self.conditions.around_events and self.conditions.tmin is None:
            raise ValueError(
                "This model was fitted on an array, so it does not know where its trials begin. "
                "Fit it on Epochs, or with tmin=."
            )
        if onsets is None and self.conditions.around_events:
            raise ValueError(
                "This model was trained on epochs around events, so it needs events=. If those "
                "epochs were not tied to events, pass events=mne.make_fixed_length_events(raw, "
                f"duration={self.conditions.duration:.6g})."
            )
        return self.conditions.open(raw, onsets=onsets, spared=self.spared, **reading)

    def score_raw(
        self,
        network: Luna,
        raw: mne.io.BaseRaw,
        onsets: np.ndarray | None,
        opened: tuple[Channels, Windows],
        **how: Any,
    ) -> Scored:
        """Score the windows from :meth:`open_raw`."""
        rows, outputs = self.outputs(network, *opened, **how)
        starts = opened[1].onsets
        scores = np.full((len(starts), outputs.shape[1]), np.nan)
        scores[rows] = self.targets.decode(outputs)
        return self._laid_out(raw, starts, scores, throughout=onsets is None)

    def unscored(self, raw: mne.io.BaseRaw, onsets: np.ndarray | None) -> Scored:
        """Return the result for a recording without a usable window."""
        starts = np.empty(0) if onsets is None else onsets
        scores = np.full((len(starts), len(self.targets.names)), np.nan)
        return self._laid_out(raw, starts, scores, throughout=onsets is None)

    def _laid_out(
        self, raw: mne.io.BaseRaw, starts: np.ndarray, scores: np.ndarray, *, throughout: bool
    ) -> Scored:
        """Return the windows; ``throughout``, the scored ones and the stretches between them."""
        length, end = self.conditions.duration, raw.n_times / raw.info["sfreq"]
        spans = np.column_stack([starts, starts + length]) + (self.conditions.tmin or 0)
        if throughout:
            rows = ~np.isnan(scores).any(1)
            gaps = between(spans[rows], end)
            rest = np.array([gap for gap in gaps if gap[1] - gap[0] > SLACK_SECONDS]).reshape(-1, 2)
            spans = np.vstack([spans[rows], rest])
            scores = np.vstack([scores[rows], np.full((len(rest), scores.shape[1]), np.nan)])
        order, spans = np.argsort(spans[:, 0], kind="stable"), spans.clip(0, end)
        return Scored(spans[order, 0], np.diff(spans[order])[:, 0], scores[order])
