"""The account that a job gives of its recordings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from mne.utils import logger

from ..datasets.sources import Source
from ..datasets.splits import Split
from ..model.config import SFREQ
from ..utils.checks import listing
from ..utils.logs import warn
from ..utils.tables import write_table


def report_skipped(
    skipped: Mapping[str, str],
    notes: Mapping[str, Sequence[str]],
    n_recordings: int,
    table: Path,
    *,
    write: bool,
) -> None:
    """List the skipped recordings in ``table``, and refuse to go on if that is all of them."""
    if write:
        write_table(table, ["recording", "reason"], skipped.items())
    if not n_recordings:
        raise ValueError("No recording has one of the classes. Pass other classes=.")
    if len(skipped) == n_recordings:
        name, reason = next(iter(skipped.items()))
        raise ValueError(
            f"{name}: {reason}"
            if n_recordings == 1
            else f"None of the {n_recordings} recordings is usable; {table} has the reasons. "
            f"The first is {name}: {reason}"
        )
    if skipped:
        warn(f"Skipped {len(skipped)} of {n_recordings} recordings; {table} has the reasons.")
    summary = summarise_notes(notes)
    for note in summary[:5]:
        warn(note)
    if len(summary) > 5:
        warn("'mne-luna inspect' lists more notes on the recordings.")


def summarise_notes(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Return each note once, with the recordings it is about, the most frequent first."""
    names = defaultdict(list)
    for name, some in notes.items():
        for note in some:
            names[note].append(Path(name).name)
    ranked = sorted(names, key=lambda note: -len(names[note]))
    return [f"{listing(names[note], 1)}: {note}" for note in ranked]


def report_split(
    sources: Sequence[Source], people: Sequence[str], split: Split, table: Path
) -> None:
    """Log the size of each side, and list its recordings in ``table``."""
    rows = []
    for side, spans in vars(split).items():
        hours = sum(len(r) * entry.n_samples for entry, r in spans.values()) / SFREQ / 3600
        logger.info(
            f"{side.capitalize()}: {len({people[i] for i in spans})} people, {len(spans)} "
            f"recordings, {hours:.2f} hours"
        )
        rows += [
            (sources[i].name, people[i], side, entry.n_channels, len(r))
            for i, (entry, r) in spans.items()
        ]
    write_table(table, ["recording", "person", "side", "channels", "windows"], rows)
