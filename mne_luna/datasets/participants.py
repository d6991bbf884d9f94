"""Tables with a row for each subject, like participants.tsv."""

from collections import defaultdict
from pathlib import Path

from ..utils.checks import listing
from ..utils.tables import NO_LABEL, Row, column_key, read_table
from .bids import plain_label


class Participants:
    """A table by ``participant_id``; empty if the file does not exist."""

    def __init__(self, path: Path) -> None:
        self.path = path
        rows = read_table(path, ["participant_id"], NO_LABEL) if path.exists() else []
        self.columns = list(rows[0]) if rows else []
        self.ids = list(dict.fromkeys(row["participant_id"] for row in rows))
        self._rows: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            for key in {row["participant_id"], plain_label(row["participant_id"])}:
                self._rows[key].append(row)

    def require(self, column: str) -> None:
        """Refuse a column that the table lacks."""
        if column_key(column) not in self.columns:
            raise ValueError(
                f"{self.path} has no column {column!r}. Its columns are "
                f"{listing(self.columns, 30) or 'none'}."
            )

    def values(self, subject: str, column: str) -> set[str]:
        """Return what the rows of a subject hold; their id as written counts before others."""
        rows = self._rows.get(f"sub-{subject}") or self._rows.get(plain_label(subject)) or []
        return {row.get(column_key(column), "") for row in rows} - {""}
