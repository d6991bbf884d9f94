"""The labels of a BIDS dataset: from its events, its participants or its task names."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
from mne.utils import logger

from ..inputs.conditions import SLACK_SECONDS, follow_each_other
from ..inputs.recording import DEFAULT_WINDOW
from ..utils.checks import check_choice, check_span, listing
from ..utils.logs import warn
from ..utils.tables import Row, as_number, column_key
from .bids import BidsFile, plain_label
from .classes import KINDS, Classes, Tables, classes_by_value, is_regression, numbers_by_value
from .events import Event, events_in_rows, read_event_rows, value_key
from .participants import Participants
from .sidecars import read_recording
from .sources import Cuts
from .spans import ROUNDING, at_events, inside_spans
from .survey import UnusableError, reading_faults, skipping_faults

ORIGINS = ("events", "participants", "filename")
ENTITIES = ("task", "session", "acquisition")


@dataclass(frozen=True)
class Labelling:
    """The options of ``finetune`` that say what to learn."""

    target: str
    classes: Classes
    kind: str | None
    background: str | None
    tmin: float | None
    tmax: float | None
    window: float | None

    def __post_init__(self) -> None:
        if not isinstance(self.target, str):
            raise TypeError(f"target must be the name of a column, got {self.target!r}.")
        check_choice("kind", self.kind, KINDS)
        if self.kind == "regression" and self.names_classes:
            raise ValueError(
                "kind='regression' has no classes: leave out classes= and background=."
            )
        if check_span(self.tmin, self.tmax) and (self.window or self.background):
            raise ValueError(
                "tmin= and tmax= cut an epoch at each event, whereas window= and background= are "
                "for windows inside long events. Pass one kind or the other."
            )

    @property
    def names_classes(self) -> bool:
        """Whether the user has named a class."""
        return self.classes is not None or self.background is not None


@dataclass
class Labels:
    """What the recordings teach, each by its index. Classes are given by their numbers."""

    classes: list[str] | None = None  # None for regression
    window: float = DEFAULT_WINDOW
    values: dict[int, np.ndarray] = field(default_factory=dict)  # one, or one for each cut
    cuts: dict[int, Cuts] = field(default_factory=dict)
    skipped: dict[int, str] = field(default_factory=dict)
    column: str | None = None  # of events.tsv, if the labels are from there
    events: list[str] = field(default_factory=list)  # the values in it that were used
    spared: list[str] = field(default_factory=list)


def find_labels(files: Sequence[BidsFile], options: Labelling) -> Labels:
    """Read the target of each recording, and plan the windows that carry it."""
    labels, tables = Labels(window=options.window or DEFAULT_WINDOW), _Tables(files)
    origin, column = tables.locate(options.target)
    if origin == "events":
        _label_events(labels, files, tables, column, options)
    else:
        if options.tmax is not None or options.background is not None:
            raise ValueError(
                f"{column!r} labels whole recordings, but tmin=, tmax= and background= are for "
                "a column of events.tsv. Use window= to set the length."
            )
        _label_recordings(labels, files, tables, origin, column, options)
    if labels.classes:
        are_numbers = len(labels.classes) > 2 and None not in map(as_number, labels.classes)
        what = (
            f"the classes {listing(labels.classes, 20)}"
            + " (or pass kind='regression')" * are_numbers
        )
    else:
        values = np.concatenate([[], *labels.values.values()])
        what = f"by regression, from {min(values, default=0):g} to {max(values, default=0):g}"
    logger.info(f"Learning {column!r} of the {origin}: {what}")
    return labels


class _Tables:
    """The tables that may hold a target, read once."""

    def __init__(self, files: Sequence[BidsFile]) -> None:
        roots = dict.fromkeys(file.root for file in files)
        self.participants = {root: Participants(root / "participants.tsv") for root in roots}
        self.events: dict[int, tuple[Path, list[Row]]] = {}
        self.faults: dict[int, str] = {}
        for index, file in enumerate(files):
            for path in file.sidecars_of("events.tsv")[-1:]:
                try:
                    with skipping_faults():
                        self.events[index] = path, read_event_rows(path)
                except UnusableError as error:
                    self.faults[index] = str(error)

    def locate(self, target: str) -> tuple[str, str]:
        """Return which of ``ORIGINS`` has the target, and its column there."""
        prefix, _, rest = target.partition(":")
        origins, column = ([prefix], rest) if prefix in ORIGINS else (list(ORIGINS), target)
        known = {
            "events": {
                name: None for _, rows in self.events.values() for r in rows[:1] for name in r
            },
            "participants": {
                n: None for table in self.participants.values() for n in table.columns
            },
            "filename": dict.fromkeys(ENTITIES),
        }
        found = [origin for origin in origins if column_key(column) in known[origin]]
        if len(found) > 1:
            choices = " or ".join(f"target='{origin}:{column}'" for origin in found)
            raise ValueError(f"{column!r} is in several places. Pass {choices}.")
        if not found:
            raise ValueError(
                f"No table has a column {column!r}. events.tsv has "
                f"{listing(known['events'], 30) or 'none'}; participants.tsv has "
                f"{listing(known['participants'], 30) or 'none'}; the file names have "
                f"{listing(ENTITIES)}."
                + "".join(f" {fault}" for fault in list(self.faults.values())[:1])
            )
        return found[0], column


def _code(labels: Labels, tables: Tables, column: str, options: Labelling) -> Mapping[str, float]:
    """Settle the classes, if any, and return the label of each value that has one."""
    regress = options.kind == "regression"
    if options.kind is None and not options.names_classes:
        regress = is_regression(tables, column, of_events=labels.column is not None)
    if regress:
        return numbers_by_value(tables, column)
    labels.classes, codes = classes_by_value(tables, column, options.classes, options.background)
    return codes


def _label_recordings(
    labels: Labels,
    files: Sequence[BidsFile],
    tables: _Tables,
    origin: str,
    column: str,
    options: Labelling,
) -> None:
    values: dict[int, str] = {}
    by_root: dict[Path, dict[tuple[str, str], str]] = defaultdict(dict)
    for index, file in enumerate(files):
        table = tables.participants[file.root]
        found = {file.entities.get(column_key(column), "")} - {""}
        if origin == "participants":
            found = table.values(file.subject, column)
        if len(set(map(value_key, found))) > 1:
            raise ValueError(
                f"{table.path} gives sub-{file.subject} several values of {column!r}: "
                f"{listing(sorted(found))}. Keep one."
            )
        for value in found:
            values[index] = by_root[file.root][file.subject, value] = value
    if origin == "participants":
        _warn_of_namesakes(by_root.values(), column)
    codes = _code(labels, [list(some.values()) for some in by_root.values()], column, options)
    for index in range(len(files)):
        if index not in values:
            labels.skipped[index] = f"It has no value of {column!r}."
        elif values[index] in codes:
            labels.values[index] = np.array([codes[values[index]]], float)


def _warn_of_namesakes(roots: Iterable[Iterable[tuple[str, str]]], column: str) -> None:
    seen = defaultdict(set)
    for subject, value in chain(*roots):
        seen[plain_label(subject)].add(value_key(value))
    if torn := [subject for subject, values in seen.items() if len(values) > 1]:
        warn(
            f"The subjects {listing(torn)} differ in {column!r} between the roots. Equal labels "
            "stay on one side of a split; if these are different people, say so with group_by=."
        )


def _label_events(
    labels: Labels, files: Sequence[BidsFile], tables: _Tables, column: str, options: Labelling
) -> None:
    labels.column, events = column, {}
    for index in range(len(files)):
        try:
            with skipping_faults():
                events[index] = _events_of(index, tables, column)
        except UnusableError as error:
            labels.skipped[index] = str(error)
    if not events:
        return
    found = [[event.value for event in some if event.value] for some in events.values()]
    codes = _code(labels, found, column, options)
    others = {i: _spans(e for e in some if e.value not in codes) for i, some in events.items()}
    events = {i: [e for e in some if e.value in codes] for i, some in events.items()}
    everything = [event for some in events.values() for event in some]
    labels.events = sorted(codes) if labels.classes else []
    labels.spared = _marks_that_are_labels(everything, codes) if labels.classes else []
    tmin, labels.window = _timing(everything, options)
    gaps = np.concatenate([np.diff([event.onset for event in some]) for some in events.values()])
    are_tiles = tmin == 0 and follow_each_other(gaps, labels.window, SLACK_SECONDS)
    for index, some in events.items():
        some = [event for event in some if event.duration or tmin is not None]
        values = np.array([codes[event.value] for event in some], float)
        if tmin is not None:
            onsets, values = at_events([event.onset for event in some], values.tolist())
        else:
            try:
                end = _length(files[index]) if options.background else None
            except UnusableError as error:
                labels.skipped[index] = str(error)
                continue
            onsets, values = inside_spans(_spans(some), values, labels.window, end, others[index])
        if len(onsets):
            labels.values[index] = values
            labels.cuts[index] = Cuts(onsets, None if are_tiles else tmin, tuple(labels.spared))
        else:
            labels.skipped[index] = f"No event with a value of {column!r} gives a window."


def _events_of(index: int, tables: _Tables, column: str) -> list[Event]:
    if index not in tables.events:
        raise ValueError(tables.faults.get(index, "It has no events.tsv."))
    path, rows = tables.events[index]
    if rows and column_key(column) not in rows[0]:
        raise ValueError(f"{path} has no column {column!r}.")
    return events_in_rows(path, rows, column, with_blanks=True)


def _spans(events: Iterable[Event]) -> np.ndarray:
    return np.array([(e.onset, e.onset + e.duration) for e in events if e.duration]).reshape(-1, 2)


def _length(file: BidsFile) -> float:
    with reading_faults():
        raw = read_recording(file)
    return float(raw.n_times / raw.info["sfreq"])


def _marks_that_are_labels(events: Sequence[Event], codes: Mapping[str, float]) -> list[str]:
    """Return the BAD marks that come with a value, rather than with a few of its events."""
    marks = defaultdict(list)
    for event in events:
        marks[event.value].append(event.marks)
    spared = {mark for some in marks.values() if all(some) for own in some for mark in own}
    return sorted(spared | {value for value in codes if value.lower().startswith("bad")})


def _timing(events: Sequence[Event], options: Labelling) -> tuple[float | None, float]:
    """Return the start of an epoch, or None for windows inside events, and the length."""
    if span := check_span(options.tmin, options.tmax):
        return span
    durations = np.array([event.duration for event in events])
    lasting = {event.value for event in events if event.duration}
    if brief := sorted({event.value for event in events} - lasting):
        raise ValueError(
            f"The events {listing(brief)} have no duration. Pass tmin= and tmax= to cut epochs "
            "around events, or leave these out with classes=."
        )
    short, usual, long = (
        np.percentile(durations[durations > 0], [5, 50, 95]) if events else (0, 5, 5)
    )
    is_trial = usual < DEFAULT_WINDOW and long <= 1.25 * short
    if is_trial and options.window is None and options.background is None:
        logger.info(f"Cutting epochs from 0 to {short:.4g} s, the length of the events")
        return 0.0, float(short)
    window = options.window or min(DEFAULT_WINDOW, math.floor(10 * (usual + ROUNDING)) / 10)
    logger.info(
        f"Cutting windows of {window:g} s inside the events, of which "
        f"{np.sum(durations + 3 * ROUNDING < window)} are too short for one"
    )
    return None, float(window)
