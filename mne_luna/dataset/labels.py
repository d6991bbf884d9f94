"""The labels of recordings: from a table of files, from events, participants or file names."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from mne.utils import logger

from ..io import Recording, Selection
from ..io.events import Event, at_events, events_in_rows, value_key
from ..io.faults import reading_faults, skipping_faults
from ..io.tables import Participants, Row, as_number, column_key, plain_label
from ..utils.checks import check_choice, check_span, listing
from ..utils.logs import warn
from ..windows import DEFAULT_WINDOW, Windowing
from ..windows.conditions import SLACK_SECONDS
from .classes import KINDS, Classes, Tables, classes_by_value, is_regression, numbers_by_value
from .spans import ROUNDING, inside_spans, tile_stride, undisputed

ANNOTATIONS = "annotations"  # as a target, the names of the events, wherever they are
_IN_NAMES = ("task", "session", "acquisition")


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


class Labels:
    """Reads the target of each recording, and plans the windows that carry it."""

    def __init__(self, selection: Selection, options: Labelling) -> None:
        self._selection, self.options = selection, options
        self._participants = cache(lambda root: Participants(root / "participants.tsv"))
        self._event_rows: dict[Recording, list[Row]] = {}
        self.classes: list[str] | None = None  # None for regression
        self.values: dict[Recording, np.ndarray] = {}  # one, or one for each onset
        self.onsets: dict[Recording, np.ndarray] = {}  # if the labels are those of events
        self.window = options.window or DEFAULT_WINDOW
        self.tmin: float | None = None  # unless the windows are tied to events
        self.column: str | None = None  # of the tables of events, if the labels are from there
        self.events: list[str] = []  # the values that were used
        self.bad_targets: list[str] = []
        origin, column = self._locate(options.target)
        if origin == "events":
            self._label_events(column)
        elif options.tmax is not None or options.background is not None:
            raise ValueError(
                f"{column!r} labels whole recordings, but tmin=, tmax= and background= are for "
                "events. Use window= to set the length."
            )
        else:
            self._label_recordings(origin, column)
        if self.classes:
            are_numbers = len(self.classes) > 2 and None not in map(as_number, self.classes)
            what = f"the classes {listing(self.classes, 20)}"
            what += " (or pass kind='regression')" * are_numbers
        else:
            values = np.concatenate([[], *self.values.values()])
            what = f"by regression, from {min(values, default=0):g} to {max(values, default=0):g}"
        logger.info(f"Learning {column!r} of the {origin}: {what}")

    def windowing(self, recording: Recording, options: Windowing) -> Windowing:
        """Return the options that cut a recording's labelled windows."""
        options = replace(options, window=self.window, tmin=self.tmin, bad_targets=self.bad_targets)
        return replace(options, onsets=self.onsets.get(recording))

    def of(self, recording: Recording, rows: np.ndarray) -> np.ndarray:
        """Return the classes, or the (n, 1) values, of some of those windows."""
        values = self.values[recording][rows if self.onsets else np.zeros_like(rows)]
        return values.astype(int) if self.classes else values[:, None]

    def _locate(self, target: str) -> tuple[str, str]:
        """Return which kind of table has the target, and its column there."""
        recordings, (prefix, _, rest) = self._selection.recordings, target.partition(":")
        in_bids, own = [one for one in recordings if one.is_bids], recordings[0].row
        if column_key(target) in own.keys() - {ANNOTATIONS}:
            return "labels", target
        # Events are in files of their own, or else, if there are none, in the recordings.
        with_events = [one for one in recordings if one.events_file]
        if not with_events and column_key(target) in (ANNOTATIONS, "trial_type"):
            with_events = recordings
        self._event_rows = self._selection.map(
            _read_rows, dict.fromkeys(with_events), "Reading events", parallel=False
        )
        known = {
            "events": [name for rows in self._event_rows.values() for r in rows[:1] for name in r],
            "participants": [n for one in in_bids for n in self._participants(one.root).columns],
            "filename": [*_IN_NAMES] * bool(in_bids),
        }
        known["events"] += [ANNOTATIONS] * bool(known["events"])
        origins, column = ([prefix], rest) if prefix in known else (list(known), target)
        found = [origin for origin in origins if column_key(column) in known[origin]]
        if len(found) > 1:
            choices = " or ".join(f"target='{origin}:{column}'" for origin in found)
            raise ValueError(f"{column!r} is in several places. Pass {choices}.")
        if not found:
            known = {"labels": list(own), **known}
            has = [f"{listing(dict.fromkeys(v), 30)} in the {k}" for k, v in known.items() if v]
            faults = [why for one in with_events if (why := self._selection.skipped.get(one.name))]
            raise ValueError(
                f"No table has a column {column!r}. The targets are: {'; '.join(has) or 'none'}. "
                + (faults[0] if faults else "Others can be given in a table, as labels=.")
            )
        if found != ["events"]:  # then the job may not need the events that could not be read
            for one in with_events:
                self._selection.skipped.pop(one.name, None)
        return found[0], column

    def _codes(self, tables: Tables, column: str, *, of_events: bool) -> Mapping[str, float]:
        """Settle the classes, if any, and return the label of each value that has one."""
        options, regress = self.options, self.options.kind == "regression"
        if options.kind is None and not options.names_classes:
            regress = is_regression(tables, column, of_events=of_events)
        if regress:
            return numbers_by_value(tables, column)
        self.classes, codes = classes_by_value(
            tables, column, options.classes, options.background, of_events=of_events
        )
        return codes

    def _label_recordings(self, origin: str, column: str) -> None:
        values: dict[Recording, str] = {}
        tables: dict[object, dict[object, str]] = defaultdict(dict)  # each one's distinct rows
        for one in self._selection.recordings:
            subject = one.entities.get("subject", one.name)
            found = {(one.row if origin == "labels" else one.entities).get(column_key(column), "")}
            if origin == "participants" and one.is_bids:
                found = self._participants(one.root).values(subject, column)
            if len(set(map(value_key, found))) > 1:
                raise ValueError(
                    f"The participants.tsv of {one.root} gives sub-{subject} several values of "
                    f"{column!r}: {listing(sorted(found))}. Keep one."
                )
            if value := max(found, default=""):
                table = self._selection.table if origin == "labels" else one.root
                values[one] = tables[table][subject, value] = value
            else:
                self._selection.skipped[one.name] = f"It has no value of {column!r}."
        if origin == "participants":
            _warn_of_namesakes(values, column)
        codes = self._codes([list(t.values()) for t in tables.values()], column, of_events=False)
        self.values = {one: np.array([codes[v]], float) for one, v in values.items() if v in codes}

    def _label_events(self, column: str) -> None:
        selection, options = self._selection, self.options
        self.column = None if column_key(column) == ANNOTATIONS else column

        def read(recording: Recording, rows: list[Row] | None) -> list[Event]:
            with skipping_faults():
                if rows is None:
                    raise ValueError("It has no events.tsv, and no file of annotations.")
                source = recording.events_file or recording.name
                return events_in_rows(source, rows, self.column, with_blanks=True)

        rows = {r: self._event_rows.get(r) for r in selection.recordings}
        rows = {one: some for one, some in rows.items() if one.name not in selection.skipped}
        if not (events := selection.map(read, rows, "Reading events", parallel=False)):
            return
        found = [[event.value for event in some if event.value] for some in events.values()]
        codes = self._codes(found, column, of_events=True)
        labelled = {one: [e for e in some if e.value in codes] for one, some in events.items()}
        everything = [event for some in labelled.values() for event in some]
        if self.classes:
            self.events, self.bad_targets = sorted(codes), _marks_that_are_labels(everything, codes)
        tmin, self.window = _timing(everything, options)
        # All events count, so that leaving out a class does not change this.
        gaps = np.concatenate([np.diff(np.unique([e.onset for e in s])) for s in events.values()])
        are_tiles = tmin == 0 and tile_stride(gaps, self.window, SLACK_SECONDS)
        self.tmin = None if are_tiles else tmin

        def cut(recording: Recording, own: list[Event]) -> tuple[np.ndarray, np.ndarray]:
            with reading_faults():
                if tmin is not None:
                    onsets, values = undisputed(*at_events(own, codes))
                else:
                    end = recording.read_raw().duration if options.background else None
                    chosen = [event for event in labelled[recording] if event.duration]
                    values = np.array([codes[event.value] for event in chosen])
                    others = _spans(event for event in own if event.value not in codes)
                    onsets, values = inside_spans(_spans(chosen), values, self.window, end, others)
                if not len(onsets):
                    raise ValueError(
                        f"No event with a value of {column!r} gives a window. If they last less "
                        f"than {self.window:g} s, pass a shorter window=."
                    )
            return onsets, values

        for one, placed in selection.map(cut, events, "Cutting", parallel=False).items():
            self.onsets[one], self.values[one] = placed


def _read_rows(recording: Recording, _: None) -> list[Row]:
    with reading_faults():
        return recording.event_rows()


def _warn_of_namesakes(values: Mapping[Recording, str], column: str) -> None:
    seen = defaultdict(set)
    for recording, value in values.items():
        seen[plain_label(recording.entities["subject"])].add(value_key(value))
    if torn := [subject for subject, found in seen.items() if len(found) > 1]:
        warn(
            f"The subjects {listing(torn)} differ in {column!r} between the roots. Equal labels "
            "are kept together in a split; if these are different subjects, say so with group_by=."
        )


def _spans(events: Iterable[Event]) -> np.ndarray:
    return np.array([(e.onset, e.onset + e.duration) for e in events if e.duration]).reshape(-1, 2)


def _marks_that_are_labels(events: Sequence[Event], codes: Mapping[str, float]) -> list[str]:
    """Return the BAD marks that come with a value, rather than with a few of its events."""
    marks = defaultdict(list)
    for event in events:
        marks[event.value].append(event.marks)
    targets = {mark for some in marks.values() if all(some) for own in some for mark in own}
    return sorted(targets | {value for value in codes if value.lower().startswith("bad")})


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
    short, usual, long = np.percentile(durations[durations > 0] if events else 5, [5, 50, 95])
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
