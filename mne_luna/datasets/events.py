"""A recording's events, from its events.tsv or from the file itself."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import mne
import numpy as np

from ..inputs.annotations import is_bad
from ..utils.checks import listing
from ..utils.tables import NO_LABEL, Row, as_number, column_key, number, read_table
from .bids import BidsFile


class Event(NamedTuple):
    """Something in a recording, in seconds on the axis of ``raw.times``."""

    onset: float
    duration: float  # 0 if unknown
    value: str
    marks: frozenset[str] = frozenset()  # the BAD annotations that its own row makes


def value_key(value: object) -> str:
    """Return what stays of a value whatever its case, spaces, zeros and full stop."""
    text = " ".join(str(value).split()).casefold().removesuffix(".")
    return text if (found := as_number(text)) is None else f"{found:.15g}"


def row_names(row: Row) -> set[str]:
    """Return what a row of events.tsv calls its event."""
    return {row.get("trial_type", ""), row.get("value", "")}


def read_event_rows(path: Path) -> list[Row]:
    """Return the rows of an events.tsv."""
    return read_table(path, ["onset"], NO_LABEL)


def events_in_rows(
    path: Path, rows: Sequence[Row], column: str, *, with_blanks: bool = False
) -> list[Event]:
    """Return the events that have a value in a column, or all that have a time, in its order."""
    events, key = [], column_key(column)
    for row in rows:
        if not (value := row.get(key, "")) and not (
            with_blanks and as_number(row["onset"]) is not None
        ):
            continue
        times = {name: text for name, text in row.items() if text.lower() != "none"}
        onset, duration = (number(path, times, name) for name in ("onset", "duration"))
        if math.isnan(onset):
            raise ValueError(f"{path} has a row with {value!r} and no onset. Give it one.")
        marks = frozenset(filter(is_bad, row_names(row)))
        events.append(Event(onset, duration if duration > 0 else 0.0, value, marks))
    return sorted(events)


def events_of(file: BidsFile | None, raw: mne.io.BaseRaw, column: str | None) -> list[Event]:
    """Return a column of the events.tsv, by default its names; or else the Raw's own events."""
    for path in file.sidecars_of("events.tsv")[-1:] if file else ():
        rows = read_event_rows(path)
        if column and rows and column_key(column) not in rows[0]:
            raise ValueError(f"{path} has no column {column!r}, but {listing(rows[0], 30)}.")
        named = any(row.get("trial_type") for row in rows)
        return events_in_rows(path, rows, column or ("trial_type" if named else "value"))
    return events_in_raw(raw)


def select_events(events: Sequence[Event], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the ascending onsets of the events with these names, and each one's place in them."""
    places = {value_key(name): place for place, name in enumerate(names)}
    exact = {name: place for place, name in enumerate(names)}
    found = {
        (event.onset, exact.get(event.value, places[key]))
        for event in events
        if (key := value_key(event.value)) in places
    }
    if not found:
        own = listing(dict.fromkeys(event.value for event in events), 20)
        raise ValueError(
            f"It has no event named {listing(names)}. "
            + (
                f"Its events are {own}: choose among them with events=."
                if own
                else "It has no events at all."
            )
        )
    onsets, which = zip(*sorted(found), strict=True)
    return np.array(onsets), np.array(which)


def events_in_raw(raw: mne.io.BaseRaw) -> list[Event]:
    """Return a Raw's annotations and the steps of its stim channel, in the order of time."""
    spans = zip(*raw.get_annotation_spans(), raw.annotations.description, strict=True)
    events = [Event(float(start), float(end - start), str(text)) for start, end, text in spans]
    if "stim" in raw.get_channel_types():
        steps = mne.find_events(raw, shortest_event=1, verbose="error")
        times = (steps[:, 0] - raw.first_samp) / raw.info["sfreq"]
        events += [Event(t, 0.0, str(code)) for t, code in zip(times, steps[:, 2], strict=True)]
    return sorted(events)
