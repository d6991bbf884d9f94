"""From a job's sources to its training and validation windows, with an account of both."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mne.utils import logger

from ..datasets.bids import dataset_name
from ..datasets.corpus import Corpus
from ..datasets.people import hold_out
from ..datasets.sampling import Span
from ..datasets.sources import Source
from ..model.config import SFREQ
from ..utils.logs import warn
from ..utils.tables import write_table

VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Split:
    """Each side's windows, by the index of their source."""

    training: dict[int, Span]
    validation: dict[int, Span]

    def digest(self) -> str:
        """Return what changes with any window, or with its side."""
        spans = [[(e.digest, r) for e, r in side.values()] for side in vars(self).values()]
        return hashlib.sha256(repr(spans).encode()).hexdigest()[:16]


def check_outside(folder: Path, roots: Sequence[Path], option: str) -> None:
    """Refuse to write into source data; BIDS sets ``derivatives`` aside for results."""
    for root in roots:
        if folder.is_relative_to(root) and not folder.is_relative_to(root / "derivatives"):
            raise ValueError(
                f"{folder} is inside the dataset {root}, which is never written to. Pass another "
                f"{option}=."
            )


def report_corpus(sources: Sequence[Source], corpus: Corpus, table: Path | None) -> None:
    """List the skipped recordings in ``table``, and refuse to go on if that is all of them."""
    skipped = [(sources[index].name, why) for index, why in sorted(corpus.skipped.items())]
    if table is not None:
        write_table(table, ["recording", "reason"], skipped)
    if not corpus.entries:
        raise ValueError(
            f"None of the {len(sources)} recordings is usable; {table} has the reasons. "
            f"The first is {skipped[0][0]}: {skipped[0][1]}"
        )
    if skipped:
        warn(f"Skipped {len(skipped)} of {len(sources)} recordings; {table} has the reasons.")
    notes = Counter(note for notes in corpus.notes.values() for note in notes)
    for note, count in notes.most_common(5):
        warn(f"In {count} recordings: {note}")
    if len(notes) > 5:
        warn("'mne-luna inspect' lists more notes on the recordings.")


def split_by_person(corpus: Corpus, people: Sequence[str], seed: int) -> Split:
    """Hold out some people; if there is only one, hold out the last of their windows."""
    spans = {i: (entry, range(entry.n_windows)) for i, entry in sorted(corpus.entries.items())}
    who, sizes = [people[i] for i in spans], [len(rows) for _, rows in spans.values()]
    if len(set(who)) > 1:
        held = hold_out(who, sizes, VALIDATION_SHARE, seed)
        return Split(
            {i: span for i, span in spans.items() if people[i] not in held},
            {i: span for i, span in spans.items() if people[i] in held},
        )
    if sum(sizes) < 2:
        raise ValueError("There is only one usable window. Pass more data, or a shorter window=.")
    warn("All recordings are of one person, so validation uses the last tenth of their windows.")
    split, room = Split({}, {}), sum(sizes) - max(1, round(VALIDATION_SHARE * sum(sizes)))
    for index, (entry, rows) in spans.items():
        for side, some in ((split.training, rows[:room]), (split.validation, rows[room:])):
            if some:
                side[index] = entry, some
        room = max(0, room - len(rows))
    return split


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


def readings_by_root(sources: Sequence[Source]) -> dict[str, dict[str, Any]]:
    """Return the channel options that each root was read with."""
    readings = {str(s.file.root) if s.file else "Raws": s.reading for s in sources}
    return {root: reading.describe() for root, reading in readings.items()}


def subjects_by_dataset(sources: Sequence[Source], corpus: Corpus) -> dict[str, list[str]]:
    """Return the BIDS subjects that a run sees, under the names of their datasets."""
    by_root = defaultdict(set)
    for index in corpus.entries:
        if file := sources[index].file:
            by_root[file.root].add(file.subject)
    by_name: dict[str, set[str]] = defaultdict(set)
    for root, subjects in by_root.items():
        by_name[dataset_name(root)] |= subjects
    return {name: sorted(by_name[name]) for name in sorted(by_name)}
