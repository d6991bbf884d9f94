"""A fitted network, with all that it needs to be used on new data."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any

import mne
import numpy as np
import torch
from torch import Tensor

from ..dataset import Targets, WindowSet
from ..model.luna import Luna
from ..runtime.runner import Function, Runner
from ..training.options import LUNA
from ..utils.logs import warn
from ..windows import Batch, Windowing, Windows
from ..windows.annotations import between
from ..windows.conditions import SLACK_SECONDS, Conditions
from ..windows.timeline import Timeline
from .combination import COMBINED, Combination, Stacks
from .controls import label_level
from .features import Features, FeatureSet, Joined, standard_sets, tuned_luna

UNSCORED = "unscored"
MIN_ALIGNED = 8  # windows of a subject; the mean of fewer would hold too much of their labels

Stretches = tuple[np.ndarray, np.ndarray]  # (n, 2) starts and durations; scores, or NaN


@dataclass(eq=False)
class Predictor:
    """A network, what its outputs mean, and what its training windows were like."""

    network: Luna
    targets: Targets
    conditions: Conditions
    combination: Combination | None = None  # without one, the network's outputs are the answer
    events: list[str] = field(default_factory=list)  # the names of those it was trained around
    event_column: str | None = None  # where events.tsv had them
    bad_targets: list[str] = field(default_factory=list)  # BAD annotations that it detects
    aligns_recordings: bool = True  # false if each training recording had a single label
    is_tuned: bool = False  # not stored: the network's history has it

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that files store beside the network."""
        stored: dict[str, Any] = {"targets": self.targets.to_dict()}
        stored |= {"conditions": self.conditions.to_dict(), "spared": self.bad_targets}
        if self.combination:
            stored["combination"] = self.combination.to_dict()
            stored["aligns_recordings"] = self.aligns_recordings
        return stored | {"events": self.events, "event_column": self.event_column}

    @classmethod
    def from_dict(
        cls, network: Luna, stored: dict[str, Any], tensors: Mapping[str, Tensor]
    ) -> "Predictor":
        """Undo :meth:`to_dict`; ``tensors`` are those of the combination."""
        parts = Targets(**stored["targets"]), Conditions.from_dict(stored["conditions"])
        own = stored.get("combination") and Combination.from_dict(stored["combination"], tensors)
        events = stored["events"], stored["event_column"], stored["spared"]
        return cls(network, *parts, own, *events, stored.get("aligns_recordings", True))

    def note_origin(
        self, init: str, subjects: dict[str, list[str]], windows: WindowSet, recording: np.ndarray
    ) -> None:
        """Record the model that it started from, and whose windows it was fitted on."""
        job = {"job": "finetune", "init": init, "frozen": not self.is_tuned, "subjects": subjects}
        self.network.history.append(job)
        self.aligns_recordings = label_level(windows, recording) == "windows"

    @property
    def columns(self) -> list[str]:
        """A name for each output, for tables."""
        prefix = "predicted" if self.targets.kind == "values" else "probability"
        return [f"{prefix}_{name}" for name in self.targets.names]

    @property
    def has_context(self) -> bool:
        """Whether windows see their neighbours."""
        return bool(self.combination and self.combination.contexts)

    @property
    def uses_network(self) -> bool:
        """Whether LUNA is among its features."""
        return not self.combination or LUNA in self.combination.kinds

    @property
    def usual_amplitude(self) -> float:
        """The size of the training signals, as far as it matters."""
        return self.combination.layout.levels[1] if self.combination else 1e-5

    def in_context(self, outputs: np.ndarray, timeline: Timeline) -> np.ndarray:
        """Correct the outputs of :meth:`run` by those of their neighbours."""
        assert self.combination is not None
        if len(outputs) > 1 and not timeline.has_neighbours:
            warn(
                "This model uses neighbouring windows, but none of these windows has a "
                "neighbour, so predictions may be worse. Pass consecutive windows."
            )
        return self.combination.in_context(COMBINED, torch.from_numpy(outputs), timeline).numpy()

    def describe(self, scores: np.ndarray) -> list[str]:
        """Return what to call a stretch: by its class, each of its labels, or its values."""
        if np.isnan(scores).any():
            return [UNSCORED]
        if (kind := self.targets.kind) == "values":
            return [", ".join(f"{value:.4g}" for value in scores)]
        chosen = [scores.argmax()] if kind == "classes" else np.flatnonzero(scores > 0.5)
        return [str(self.targets.names[index]) for index in chosen]

    def open(self, raw: mne.io.BaseRaw, options: Windowing, *, allow_others: bool) -> Windows:
        """Plan windows at the onsets of events, or else throughout."""
        if self.combination and self.combination.align and not self.aligns_recordings:
            raise ValueError(
                "This model aligns subjects by subtracting their mean. Each of its training "
                "recordings had one label, so aligning a single recording would erase the label. "
                "Give predict() the Epochs of all of a subject's recordings, or fit it without "
                "align=."
            )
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
        if self.has_context and (options.step or 0) > self.conditions.duration + SLACK_SECONDS:
            raise ValueError(
                "This model reads neighbouring windows, so step= must be at most their length, "
                f"{self.conditions.duration:g} s."
            )
        windows = self.conditions.open(raw, replace(options, bad_targets=self.bad_targets))
        return self.conditions.check_electrodes(windows, allow_others=allow_others)

    def check_can_stream(self) -> None:
        """Refuse a model that needs more than the latest window."""
        reasons = {
            "reads the windows that follow each one. Fit it without context=": self.has_context,
            "needs all of a subject's trials at once. Fit it without align=": (
                self.combination and self.combination.align
            ),
            "was trained on epochs around events. If it should slide along the data anyway, fit it "
            "with around_events=False": self.conditions.around_events,
        }
        for reason in compress(reasons, reasons.values()):
            raise ValueError(f"This model cannot score live data, as it {reason}.")

    def run(
        self, runner: Runner, parts: Iterable[Windows], subject: np.ndarray | None = None
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Return the usable windows of each part, and the outputs of all.

        Unless ``subject`` says whose each window is, all are of one.
        """
        if (combination := self.combination) is None:
            rows, outputs = zip(*(runner.run(runner.logits(), part) for part in parts), strict=True)
            return list(rows), np.concatenate(outputs)
        rows, found, coverage = zip(*(self._read(runner, part) for part in parts), strict=True)
        views = {name: torch.cat([some[name] for some in found]) for name in found[0]}
        if not combination.align:
            return list(rows), views[COMBINED].numpy()
        subject = np.zeros(sum(map(len, rows)), int) if subject is None else subject
        if (least := np.unique_counts(subject).counts.min()) < MIN_ALIGNED:
            raise ValueError(
                f"This model aligns subjects, and needs at least {MIN_ALIGNED} windows of each, "
                f"but one has {least}. Pass all trials of a subject at once."
            )
        views, each = combination.outputs(views, subject), np.repeat(coverage, [*map(len, rows)])
        return list(rows), combination.weighed(COMBINED, views, each).numpy()

    def scorer(self, runner: Runner) -> Callable[[Windows], np.ndarray]:
        """Return what gives the logits of some windows, or their values in the user's units."""

        def score(windows: Windows) -> np.ndarray:
            outputs = self.run(runner, [windows])[1]
            return self.targets.decode(outputs) if self.targets.kind == "values" else outputs

        return score

    def function_for(self, runner: Runner, windows: Windows) -> tuple[Function, np.ndarray]:
        """Return what gives the outputs of a batch by itself, and whose unit that relies on."""
        if (combination := self.combination) is None:
            return runner.logits(), np.zeros(len(windows.channels), bool)
        places = self._places_of(windows)
        # A channel that was in another unit in training has no weights, and may be so again.
        places[~np.isin(places, [*combination.layout.trained])] = -1
        views = self._views(runner, places)
        return lambda batch: views(batch)[COMBINED], (places >= 0) & combination.relies_on_unit

    def _places_of(self, windows: Windows) -> np.ndarray:
        """Return where the channels of some windows are in the combination's layout, or -1."""
        assert self.combination is not None
        layout = self.combination.layout
        places = layout.find(windows.electrodes, windows.channels.positions)
        if not (layout.coverage(places) or self.uses_network):
            raise ValueError(
                "These data have none of the training electrodes, and the standard features need "
                "them. Fit a model with 'luna' among its features=."
            )
        return places

    def _views(self, runner: Runner, places: np.ndarray) -> Callable[[Batch], Features]:
        """Return what gives a batch's combined outputs; or its features, if those get aligned."""
        combination = self.combination
        assert combination is not None
        layout, kinds = combination.layout, combination.kinds
        sets = standard_sets(kinds, layout, self.conditions, lambda _: places[None])
        both = Joined([tuned_luna(runner)] if self.uses_network else []), Joined(sets)
        stack = combination.methods[COMBINED][int(Stacks.index_for(layout.coverage(places)))]

        def read(some: Joined, batch: Batch) -> Features:
            return (dict if combination.align else combination.outputs)(some.views(batch))

        def views(batch: Batch) -> Features:
            luna, standard = runner.side_by_side(*(partial(read, some, batch) for some in both))
            return luna | standard if combination.align else {COMBINED: stack(luna | standard)}

        return views

    def _read(self, runner: Runner, windows: Windows) -> tuple[np.ndarray, Features, float]:
        """Return the usable windows, their outputs or for aligning their features, and coverage."""
        assert self.combination is not None
        layout, places = self.combination.layout, self._places_of(windows)

        def run() -> tuple[np.ndarray, Features]:
            sizes = FeatureSet("scales", lambda batch: {"scales": batch.scales})
            function = Joined([FeatureSet(COMBINED, self._views(runner, places)), sizes])
            rows, table = runner.run(function, windows)
            return rows, function.apart(table)

        (rows, found), names = run(), windows.channels.ch_names
        scales = found["scales"].numpy()
        if self.combination.relies_on_unit and (odd := layout.odd_channels(scales, names)).any():
            places[odd] = -1
            rows, found = run()
        del found["scales"]
        return rows, found, layout.coverage(places)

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
            (rows,), outputs = self.run(runner, [windows])
            if self.has_context:
                outputs = self.in_context(outputs, windows.timeline(rows))
            scores[rows] = self.targets.decode(outputs)
        spans = (starts + (self.conditions.tmin or 0))[:, None] + [0, self.conditions.duration]
        if onsets is None:
            known = ~np.isnan(scores).any(1)
            rest = [g for g in between(spans[known], raw.duration) if g[1] - g[0] > SLACK_SECONDS]
            spans = np.vstack([spans[known], *rest])
            scores = np.vstack([scores[known], np.full((len(rest), scores.shape[1]), np.nan)])
        order, spans = np.argsort(spans[:, 0], kind="stable"), spans.clip(0, raw.duration)
        return np.diff(spans[order], prepend=0), scores[order]
