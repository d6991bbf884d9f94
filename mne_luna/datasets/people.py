"""Who each recording is of."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ..utils.checks import listing
from ..utils.logs import warn
from ..utils.tables import MISSING, column_key, read_table
from .bids import BidsFile, plain_label
from .sources import Source

GroupBy = str | Sequence[object] | None


def find_people(sources: Sequence[Source], group_by: GroupBy) -> list[str]:
    """Return a label for each source that is equal wherever the person may be the same."""
    files = [source.file for source in sources if source.file]
    n_raws = len(sources) - len(files)
    if isinstance(group_by, str):
        if n_raws:
            raise ValueError("For Raws, group_by= takes a list with each one's person.")
        column = cache(_read_column)
        return [_look_up(column(file.root, group_by), file, group_by) for file in files]
    if group_by is not None:
        if not len(group_by) == n_raws == len(sources):
            raise ValueError(
                f"group_by= has {len(group_by)} labels for {n_raws} Raws. Give one for each Raw; "
                "for BIDS roots, give the name of a column of participants.tsv."
            )
        given = [plain_label(label) for label in group_by]
        if unknown := [index for index, label in enumerate(given) if label in {*MISSING, "<na>"}]:
            raise ValueError(f"group_by= has no person for Raw {unknown[0]}. Give each a label.")
        return given
    labels = [_own_label(source) for source in sources]
    if None in labels and len(sources) > 1:
        warn(
            "Some Raws have no id in info['subject_info'], so each of those is taken for another "
            "person. If some are of the same person, say so with group_by=."
        )
    return [label or source.name for label, source in zip(labels, sources, strict=True)]


def _own_label(source: Source) -> str | None:
    if isinstance(source.origin, BidsFile):
        return plain_label(source.origin.subject)
    about = source.origin.info["subject_info"] or {}
    label = about.get("his_id") or about.get("id")
    return None if label in (None, "X") else plain_label(label)  # X is EDF's blank


def _read_column(root: Path, name: str) -> dict[str, set[str]]:
    """Return each participant's values, under their id as written and as a plain label."""
    path = root / "participants.tsv"
    if not path.exists():
        raise FileNotFoundError(f"group_by={name!r} needs {path}, which does not exist.")
    values = defaultdict(set)
    for row in read_table(path, ["participant_id", name]):
        for key in (row["participant_id"], plain_label(row["participant_id"])):
            values[key].add(plain_label(row[column_key(name)]))
    return values


def _look_up(column: dict[str, set[str]], file: BidsFile, name: str) -> str:
    values = column.get(f"sub-{file.subject}") or column.get(plain_label(file.subject)) or {""}
    if len(values) > 1 or "" in values:
        raise ValueError(
            f"{file.root / 'participants.tsv'} must give sub-{file.subject} one value of "
            f"{name!r} to keep people apart, but has {listing(sorted(values - {''})) or 'none'}."
        )
    return next(iter(values))
