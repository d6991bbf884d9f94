"""A split that someone has published, as a table of subjects."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..utils.checks import listing
from .bids import plain_label
from .participants import Participants
from .study import SIDES, TEST, TRAINING, UNUSED, VALIDATION

_SIDES = {
    **dict.fromkeys(["train", "training"], TRAINING),
    **dict.fromkeys(["val", "valid", "validation", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], TEST),
    "unused": UNUSED,
}


def read_sides(path: Path, subjects: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Return the side of each of these BIDS subjects, and notes on where the table differs."""
    if not path.is_file():
        raise FileNotFoundError(
            f"splits= must be a table of participant_id and split: {path} is no file."
        )
    table, sides = Participants(path), {}
    table.require("split")
    for subject in dict.fromkeys(subjects):
        words = {word.lower() for word in table.values(subject, "split")}
        found = {_SIDES.get(word) for word in words}
        if None in found or len(found) > 1:
            raise ValueError(
                f"{path} puts sub-{subject} into {listing(sorted(words))}. Give each subject one "
                "of 'train', 'validation' and 'test'."
            )
        sides[subject] = found.pop() if found else UNUSED
    for needed in (TRAINING, TEST):
        if needed not in sides.values():
            raise ValueError(
                f"{path} has none of the subjects ({listing(sides, 4)}) in its {SIDES[needed]} "
                "set. Make its participant_id agree with the dataset's."
            )
    notes, found_here = [], set(map(plain_label, subjects))
    if unlisted := [subject for subject, side in sides.items() if side == UNUSED]:
        notes.append(
            f"The subjects {listing(unlisted)} are left out, as {path.name} gives them no side."
        )
    if absent := [name for name in table.ids if plain_label(name) not in found_here]:
        notes.append(f"{path.name} lists {listing(absent)}, of whom no recording was selected.")
    return np.array([sides[subject] for subject in subjects]), notes


def check_apart(path: Path, people: np.ndarray, sides: np.ndarray) -> None:
    """Refuse a split that has one person, under any label, on two sides."""
    seen: dict[str, int] = {}
    for person, side in set(zip(people.tolist(), sides.tolist(), strict=True)):
        if side != UNUSED and seen.setdefault(person, side) != side:
            raise ValueError(
                f"{path} has person {person!r} in both the {SIDES[seen[person]]} and the "
                f"{SIDES[side]} set, going by group_by= or by identical recordings. Mend the split."
            )
