"""A recording's events: from a table, from a file of annotations, or from the recording itself.

Each source gives rows like those of events.tsv, and all that follows reads only those.
"""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import mne
import numpy as np

from ..utils.checks import listing
from ..windows.annotations import JOIN, is_bad
from .tables import NO_LABEL, Row, as_number, column_key, number

NAME_COLUMNS = ("trial_type", "value", "description")
DAY = 86_400


class Event(NamedTuple):
    """Something in a recording, in seconds on the axis of ``raw.times``."""

    onset: float
    duration: float  # 0 if unknown
    value: str
    marks: frozenset[str]  # the BAD annotations that its own row makes


def value_key(value: object) -> str:
    """Return what stays of a value whatever its case, spaces, zeros and full stop."""
    text = " ".join(str(value).split()).casefold().removesuffix(".")
    return text if (found := as_number(text)) is None else f"{found:.15g}"


def annotation_rows(raw: mne.io.BaseRaw, path: Path | None) -> list[Row]:
    """Return the annotations in a file, such as a hypnogram; or else the Raw's, with triggers."""
    marks = mne.read_annotations(path) if path else raw.annotations
    starts = marks.onset + _delay(raw, path, marks) if path else raw.get_annotation_spans()[0]
    found = [*zip(starts, marks.duration, marks.description, strict=True)]
    if not path and "stim" in raw.get_channel_types():
        steps = mne.find_events(raw, shortest_event=1, verbose="error")
        found += [((at - raw.first_samp) / raw.info["sfreq"], 0, code) for at, _, code in steps]
    return [
        {"onset": str(onset), "duration": str(duration), "trial_type": str(text)}
        for onset, duration, text in found
        if str(text).lower() not in NO_LABEL
    ]


def events_in_rows(
    source: object, rows: Sequence[Row], column: str | None, *, with_blanks: bool = False
) -> list[Event]:
    """Return the events with a value in a column (by default, of names), in the order of time."""
    if column and rows and column_key(column) not in rows[0]:
        raise ValueError(f"{source} has no column {column!r}, but {listing(rows[0], 30)}.")
    if with_blanks and rows and not (column or rows[0].keys() & {*NAME_COLUMNS}):
        raise ValueError(f"Pass as target= one of the columns of {source}: {listing(rows[0], 30)}.")
    named = (name for name in NAME_COLUMNS if any(row.get(name) for row in rows))
    events, key = [], column_key(column or next(named, "value"))
    for row in rows:
        if (value := row.get(key, "")) or (with_blanks and as_number(row["onset"]) is not None):
            marks = frozenset(filter(is_bad, _names(row)))
            events.append(Event(*_times(source, row, value), value, marks))
    return sorted(events)


def mark_damage(raw: mne.io.BaseRaw, source: object, rows: Sequence[Row]) -> None:
    """Annotate the events that mark bad spans and joins."""
    marks = [
        (*_times(source, row, text), text)
        for row in rows
        for text in _names(row)
        if is_bad(text) or JOIN.fullmatch(text)
    ]
    if marks:
        onsets, durations, texts = zip(*marks, strict=True)
        raw.annotations.append(np.add(onsets, raw.first_time), durations, texts)


def at_events(events: Sequence[Event], codes: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Return the ascending onsets and the codes of the events that have one, each pair once."""
    pairs = sorted({(event.onset, codes[event.value]) for event in events if event.value in codes})
    onsets, found = np.array(pairs, float).reshape(-1, 2).T
    return onsets, found


def codes_of_names(events: Sequence[Event], names: Sequence[str]) -> dict[str, int]:
    """Return the place among the names, from 1, of each value that is one, however spelled."""
    loose = {value_key(name): code for code, name in enumerate(names, start=1)}
    exact = {name: code for code, name in enumerate(names, start=1)}
    values = dict.fromkeys(event.value for event in events)
    if codes := {v: exact.get(v, loose[key]) for v in values if (key := value_key(v)) in loose}:
        return codes
    own = f"Its events are {listing(values, 20)}: choose among them with events=."
    raise ValueError(
        f"It has no event named {listing(names)}. {own if values else 'It has no events at all.'}"
    )


def _names(row: Row) -> set[str]:
    return {row.get(column, "") for column in NAME_COLUMNS}


def _times(source: object, row: Row, value: str) -> tuple[float, float]:
    times = {name: text for name, text in row.items() if text.lower() != "none"}
    onset, duration = (number(source, times, name) for name in ("onset", "duration"))
    if math.isnan(onset):
        raise ValueError(f"{source} has a row with {value!r} and no onset. Give it one.")
    return onset, duration if duration > 0 else 0.0


def _delay(raw: mne.io.BaseRaw, path: Path, marks: mne.Annotations) -> float:
    """Return when the clock of a file of annotations starts, on the axis of ``raw.times``."""
    origin, start = marks.orig_time, raw.info["meas_date"]
    if path.suffix.lower() in (".edf", ".bdf"):  # its onsets count from its header's time
        with path.open("rb") as file:
            stamp = file.read(184)[168:].decode("latin-1")
        origin = datetime.strptime(stamp, "%d.%m.%y%H.%M.%S").replace(tzinfo=UTC)
    if origin and origin.year == 1970 and not (start or raw.first_samp):  # MNE's CSV, if undated
        return origin.timestamp()
    if {origin, start} & {None, datetime(1985, 1, 1, tzinfo=UTC)}:  # how EDF says "unknown"
        delay = None if raw.first_samp else 0.0
    else:
        delay = (origin - start).total_seconds()
        delay = (delay if delay % DAY else 0) - raw.first_time  # anonymising shifts whole days
    if delay is None or abs(delay) > raw.duration + raw.first_time:
        raise ValueError(
            f"It cannot be aligned with {path.name}, which starts at {origin or 'no known time'}, "
            f"as its own start is {raw.first_time:g} s after {start or 'no known time'}. Give a "
            "table of events, with onsets in seconds from its first sample."
        )
    return delay
