"""Whose each recording is, and which set a user has put it in."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from ..io import Recording
from ..io.tables import MISSING, Participants, column_key, plain_label
from ..utils.checks import listing
from ..utils.logs import warn

GroupBy = str | Sequence[object] | None

UNUSED = "unused"
_SETS = {
    **dict.fromkeys(["train", "training"], "training"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
    UNUSED: UNUSED,
}


def find_subjects(recordings: Sequence[Recording], group_by: GroupBy) -> dict[Recording, str]:
    """Return labels that are equal wherever the subject may be the same; "" where none is known."""
    if group_by is not None and not isinstance(group_by, str):
        n_raws = sum(one.raw is not None for one in recordings)
        if not len(group_by) == n_raws == len(recordings):
            raise ValueError(
                f"group_by= has {len(group_by)} labels for {n_raws} Raws. Give one for each Raw; "
                "for files, give the name of a column of labels= or of participants.tsv."
            )
        return dict(zip(recordings, check_subjects(group_by, "Raw"), strict=True))
    participants, column = cache(Participants), column_key(group_by or "subject")
    subjects, spellings, first_of = {}, dict[object, str](), dict[object, Recording]()
    for one in recordings:
        values, source = {one.entities.get("subject", "")}, "The table of labels"
        if column == "file":  # the user's word that no subject has two recordings
            values = {one.name}
        elif column in one.row:
            values = {one.row[column]}
        elif group_by and one.is_bids and one.root:
            table = participants(one.root / "participants.tsv", group_by)
            values, source = table.values(one.entities["subject"], column), str(table.path)
        elif group_by:
            raise ValueError(
                f"group_by={group_by!r} is no column of labels= for {one.name}. Add that column "
                "to the table, or name another."
            )
        values = set(map(plain_label, values)) - MISSING
        if len(values) != 1 and (group_by or column in one.row):
            whose = f"sub-{one.entities['subject']}" if one.is_bids else one.short_name
            raise ValueError(
                f"{source} must give {whose} one value of {column!r} to keep subjects apart, but "
                f"has {listing(sorted(values)) or 'none'}."
            )
        label = values.pop() if values else ""
        subjects[one] = label if column == "file" else spellings.setdefault(_parts(label), label)
        known = plain_label(one.row.get("participant_id") or one.entities.get("subject", ""))
        other = first_of.setdefault((one.root, known), one)
        if known and subjects[other] != subjects[one] and column in (*one.row, "file"):
            raise ValueError(
                f"{other.short_name} and {one.short_name} are both of subject {known!r}, but "
                f"{column!r} would treat them as two subjects. Correct that column, or leave out "
                "group_by=."
            )
    return subjects


def is_for_testing(recording: Recording) -> bool:
    """Whether the table of labels puts it in the test set."""
    return _SETS.get(plain_label(recording.row.get("split", ""))) == "test"


def require_subjects(subjects: dict[Recording, str]) -> None:
    """Refuse to guess whether recordings are of different subjects."""
    if len(subjects) > 1 and (unknown := [one for one in subjects if not subjects[one]]):
        remedy = (
            "Pass group_by= with a label for each Raw, or set info['subject_info']['his_id']."
            if unknown[0].raw
            else "Give labels= a table with the columns 'file' and 'subject'. If no subject has "
            "two recordings, you may say so with group_by='file'."
        )
        raise ValueError(
            f"The subject of {listing((one.short_name for one in unknown), 2)} is unknown. It is "
            f"needed so that no subject is in both the training and the test data. {remedy}"
        )


def check_subjects(labels: Iterable[object], what: str) -> list[str]:
    """Return the user's labels of subjects, none of which may be missing."""
    given = [plain_label(label) for label in labels]
    if unknown := [index for index, label in enumerate(given) if label in {*MISSING, "<na>"}]:
        raise ValueError(f"There is no subject for {what} {unknown[0]}. Give each a label.")
    first = dict[object, str]()
    return [first.setdefault(_parts(label), label) for label in given]


def joined_by_copies(subjects: Sequence[str], *digests: Iterable[Hashable]) -> list[str]:
    """Give one name to the subjects whose signals have a digest in common; 0 stands for none."""
    same, first_owner = DisjointSet(subjects), dict[Hashable, str]()
    for subject, *own in zip(subjects, *digests, strict=True):
        for digest in filter(None, own):
            same.merge(first_owner.setdefault(digest, subject), subject)
    return [same[subject] for subject in subjects]


def note_copies(subjects: Iterable[str], joined: Iterable[Hashable]) -> list[str]:
    """Warn of the subjects that have been joined, and return that as a note."""
    members = defaultdict[Hashable, set[str]](set)
    for subject, name in zip(subjects, joined, strict=True):
        members[name].add(subject)
    if not (sets := [" and ".join(sorted(own)) for own in members.values() if len(own) > 1]):
        return []
    note = (
        f"Some subjects have identical signals, so each of these counts as one: {listing(sets)}. "
        "Check whether a recording was copied under another name."
    )
    warn(note)
    return [note]


def given_sets(
    subjects: dict[Recording, str], path: Path, *, by_file: bool
) -> tuple[dict[Recording, str], list[str]]:
    """Return the set that a table puts each recording in, and notes on where the table differs.

    The table is that of labels, ``by_file``, or else has a ``participant_id`` for each row.
    """
    table = None if by_file else Participants(path, "split")
    labels = {one: one.entities.get("subject", subject) for one, subject in subjects.items()}
    sets = {}
    for one, label in labels.items():
        words = table.values(label, "split") if table else {one.row["split"]} - {""}
        found = {_SETS.get(plain_label(word), "") for word in words} or {UNUSED}
        if "" in found or len(found) > 1:
            raise ValueError(
                f"{path} puts sub-{label} into {listing(sorted(words))}. Give each subject one of "
                "'train', 'validation' and 'test'."
            )
        sets[one] = found.pop()
    if needed := min({"training", "test"} - set(sets.values()), default=None):
        raise ValueError(
            f"{path} has none of the subjects ({listing(dict.fromkeys(labels.values()), 4)}) in "
            f"its {needed} set. Give some of them the split {needed!r}, and check that the table "
            "spells their labels as the data do."
        )
    notes, here = [], set(map(plain_label, labels.values()))
    if unlisted := dict.fromkeys(labels[one] for one in sets if sets[one] == UNUSED):
        notes.append(f"{path.name} gives no split to recordings of {listing(unlisted)}.")
    if table and (absent := [name for name in table.ids if plain_label(name) not in here]):
        notes.append(f"{path.name} lists {listing(absent)}, of whom no recording was selected.")
    return sets, notes


def _parts(label: str) -> tuple[str, ...]:
    """Return what the spellings of a label share: HS-1 may be HS01. A number is itself."""
    if re.fullmatch(r"-?[\d.]+", label):
        return (label,)
    return tuple(map(plain_label, re.findall(r"[^\W\d_]+|\d+", label))) or (label,)
