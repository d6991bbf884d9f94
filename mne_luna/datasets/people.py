"""Who each recording is of."""

from collections.abc import Iterable, Sequence
from functools import cache

from ..utils.checks import listing
from ..utils.logs import warn
from ..utils.tables import MISSING
from .bids import BidsFile, plain_label
from .participants import Participants
from .sources import Source

GroupBy = str | Sequence[object] | None


def find_people(sources: Sequence[Source], group_by: GroupBy) -> list[str]:
    """Return a label for each source that is equal wherever the person may be the same."""
    files = [source.file for source in sources if source.file]
    n_raws = len(sources) - len(files)
    if isinstance(group_by, str):
        if n_raws:
            raise ValueError("For Raws, group_by= takes a list with each one's person.")
        table = cache(Participants)
        return [_person(table(file.root / "participants.tsv"), file, group_by) for file in files]
    if group_by is not None:
        if not len(group_by) == n_raws == len(sources):
            raise ValueError(
                f"group_by= has {len(group_by)} labels for {n_raws} Raws. Give one for each Raw; "
                "for BIDS roots, give the name of a column of participants.tsv."
            )
        return check_people(group_by, "Raw")
    labels = [_own_label(source) for source in sources]
    if None in labels and len(sources) > 1:
        warn(
            "Some Raws have no id in info['subject_info'], so each of those is taken for another "
            "person. If some are of the same person, say so with group_by=."
        )
    return [label or source.name for label, source in zip(labels, sources, strict=True)]


def check_people(labels: Iterable[object], what: str) -> list[str]:
    """Return the user's labels of people, none of which may be missing."""
    given = [plain_label(label) for label in labels]
    if unknown := [index for index, label in enumerate(given) if label in {*MISSING, "<na>"}]:
        raise ValueError(f"There is no person for {what} {unknown[0]}. Give each a label.")
    return given


def _own_label(source: Source) -> str | None:
    if isinstance(source.origin, BidsFile):
        return plain_label(source.origin.subject)
    about = source.origin.info["subject_info"] or {}
    label = about.get("his_id") or about.get("id")
    return None if label in (None, "X") else plain_label(label)  # X is EDF's blank


def _person(table: Participants, file: BidsFile, column: str) -> str:
    if not table.path.exists():
        raise FileNotFoundError(f"group_by={column!r} needs {table.path}, which does not exist.")
    table.require(column)
    values = {plain_label(text) for text in table.values(file.subject, column)} - MISSING
    if len(values) != 1:
        raise ValueError(
            f"{table.path} must give sub-{file.subject} one value of {column!r} to keep people "
            f"apart, but has {listing(sorted(values)) or 'none'}."
        )
    return values.pop()
