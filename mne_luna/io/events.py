"""A recording's events: from a table, from a file of annotations, or from the recording itself.

Each source gives rows like those of events.tsv, and all that follows reads only those.
"""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import mne
import numpy as np

from ..utils.checks import listing
from ..utils.logs import warn
from ..windows.annotations import JOIN, annotation_spans
from .tables import MISSING, Row, as_number, column_key, is_missing, number, plain_letters
from .triggers import find_triggers

NAME_COLUMNS = ("trial_type", "value", "description")
DAY = 86_400
MAX_DURATION = 366 * DAY
# BAD_blink, Bad interval and BadSegment mark damage, but badminton is a word.
MARK = re.compile(r"[Bb]ad(?![a-z])|BAD(?![A-Za-z])")


class Event(NamedTuple):
    """Something in a recording, in seconds on the axis of ``raw.times``."""

    onset: float
    duration: float  # 0 if unknown
    value: str
    marks: frozenset[str]  # the BAD annotations that its own row makes


def value_key(value: object) -> str:
    """Return what stays of a value whatever its case, spaces and full stop; 01 and 1.0 are 1."""
    text = " ".join(plain_letters(str(value)).split()).casefold().removesuffix(".")
    if (found := as_number(text)) is None:
        return text
    whole = re.fullmatch(r"([+-]?\d+)([.,]0*)?", text)  # as a float, a long code would be rounded
    return str(int(whole[1] if whole else found)) if found.is_integer() else text.replace(",", ".")


def annotation_rows(raw: mne.io.BaseRaw, path: Path | None) -> list[Row]:
    """Return the annotations in a file, such as a hypnogram; or else the Raw's, with triggers."""
    if path:
        try:
            marks = mne.read_annotations(path)
        except UnicodeDecodeError:
            marks = mne.read_annotations(path, encoding="latin1")
        starts = marks.onset + _delay(raw, path, marks)
        found = [*zip(starts, marks.duration, marks.description, strict=True)]
    else:
        starts, ends, texts = annotation_spans(raw)
        found, sfreq = (
            [*zip(starts, (ends - starts).round(9), texts, strict=True)],
            raw.info["sfreq"],
        )
        # Some files have each trigger as an annotation too.
        known = {(round(t * sfreq) + i, value_key(x)) for t, _, x in found for i in (-1, 0, 1)}
        found += [(t, 0, x) for t, x in find_triggers(raw) if (round(t * sfreq), x) not in known]
    return [
        {"onset": str(onset), "duration": str(duration), "trial_type": str(text)}
        for onset, duration, text in found
        if not is_missing(str(text))
    ]


def events_in_rows(
    source: object, rows: Sequence[Row], column: str | None, *, with_blanks: bool = False
) -> list[Event]:
    """Return the events with a value in a column (by default, of names), in the order of time."""
    if column and rows and column_key(column) not in rows[0]:
        raise ValueError(f"{source} has no column {column!r}. Choose among {listing(rows[0], 30)}.")
    if with_blanks and rows and not (column or rows[0].keys() & {*NAME_COLUMNS}):
        raise ValueError(f"Pass as target= one of the columns of {source}: {listing(rows[0], 30)}.")
    named = (name for name in NAME_COLUMNS if any(row.get(name) for row in rows))
    events, key = [], column_key(column or next(named, "value"))
    for row in rows:
        value, is_timed = row.get(key, ""), row["onset"].lower() not in MISSING
        if value and not is_timed:
            warn(
                f"{Path(str(source)).name} has events {value!r} with no onset, which are left out."
            )
        elif value or (with_blanks and as_number(row["onset"]) is not None):
            marks = frozenset(filter(MARK.match, _names(row)))
            events.append(Event(*_times(source, row, value), value, marks))
    return sorted(events)


def mark_damage(raw: mne.io.BaseRaw, source: object, rows: Sequence[Row]) -> None:
    """Annotate the events that mark bad spans and joins."""
    marks = [
        (*_times(source, row, text), text)
        for row in rows
        for text in _names(row)
        if MARK.match(text) or JOIN.fullmatch(text)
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
    values = dict.fromkeys(event.value for event in events)
    exact = {name: code for code, name in enumerate(names, start=1)}
    loose = {value_key(name): code for name, code in exact.items() if name not in values}
    return {v: code for v in values if (code := exact.get(v) or loose.get(value_key(v)))}


def why_no_events(names: Sequence[str], events: Sequence[Event], rows: Sequence[Row]) -> str:
    """Say where these names are instead, or else which there are."""
    keys, values = set(map(value_key, names)), dict.fromkeys(event.value for event in events)
    cells = ((k, v) for row in rows for k, v in row.items() if k not in ("onset", "duration"))
    if column := next((name for name, cell in cells if value_key(cell) in keys), None):
        own = f"The column {column!r} has that name: pass event_column={column!r}."
    elif values:
        own = f"Its events are {listing(values, 20)}: choose among them with events=."
    else:
        own = (
            f"Its table has the columns {listing(rows[0], 30)}."
            if rows
            else "It has no events at all."
        )
    return f"It has no event named {listing(names)}. {own}"


def _names(row: Row) -> set[str]:
    return {row.get(column, "") for column in NAME_COLUMNS}


def _times(source: object, row: Row, value: str) -> tuple[float, float]:
    onset, duration = (number(source, row, name) for name in ("onset", "duration"))
    if math.isnan(onset):
        raise ValueError(f"{source} has a row with {value!r} and no onset. Give it one.")
    if duration > MAX_DURATION:
        raise ValueError(f"{source} has a duration of {duration:g} s, over a year. Use seconds.")
    return onset, duration if duration > 0 and not JOIN.fullmatch(value) else 0.0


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
            f"while the recording starts {raw.first_time:g} s after {start or 'no known time'}. "
            "Give a table of events instead, with onsets in seconds from the recording's first "
            "sample."
        )
    return delay
