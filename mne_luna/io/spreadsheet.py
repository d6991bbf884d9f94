"""A user's table of labels, which has a row for each file."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..utils.checks import listing
from .recording import ENTITIES, Recording
from .tables import NO_LABEL, Row, read_table


def join_table(
    recordings: Sequence[Recording], table: Path
) -> tuple[list[Recording], dict[str, str]]:
    """Return the recordings with their rows, and reasons to skip the other files and rows."""
    rows, by_name = read_table(table, ["file"], NO_LABEL), defaultdict(list)
    for recording in recordings:
        for key in _names(recording):
            by_name[key].append(recording)
    matched: dict[Recording, Row] = {}
    skipped = {}
    for row in rows:
        cell = row["file"].replace("\\", "/")
        found = by_name.get(_key(cell)) or by_name.get(_key(_beside(table, cell)), [])
        found = [one for one in found if one.short_name == cell] or found
        if len(found) > 1:
            raise ValueError(
                f"{cell!r} in {table} may be any of {listing(one.name for one in found)}. Write "
                "more of its path."
            )
        if not found:
            name = cell or f"the row {listing(filter(None, row.values()), 3)}"
            skipped[name] = f"{table.name} has this row, but no such recording was found."
        elif found[0] not in matched:
            matched[found[0]] = row
        elif matched[found[0]] | {"file": row["file"]} != row:
            raise ValueError(f"{table} has rows for {cell!r} that differ. Keep one.")
    if not matched:
        raise ValueError(
            f"The files in {table} ({listing((row['file'] for row in rows), 3) or 'none'}) are "
            f"not among the recordings ({listing((one.short_name for one in recordings), 3)}). "
            "Make its column 'file' match their names."
        )
    joined = [_with_row(one, matched[one], table) for one in recordings if one in matched]
    known = {*(one.name for one in joined), *(str(one.annotations) for one in joined)}
    unlisted = [one.name for one in recordings if one.name not in known]
    return joined, skipped | dict.fromkeys(unlisted, f"It has no row in {table.name}.")


def _names(recording: Recording) -> set[str]:
    """Return what a table may call a recording: an end of its path, with or without extension."""
    paths = {path for file in _places(recording) for path in (file, file.with_suffix(""))}
    return {_key(Path(*path.parts[i:])) for path in paths for i in range(len(path.parts))}


def _places(recording: Recording) -> list[Path]:
    return [recording.path, *filter(None, recording.raw.filenames[:1] if recording.raw else ())]


def _key(name: str | Path) -> str:
    return unicodedata.normalize("NFKC", Path(name).as_posix()).casefold()


def _beside(place: Path, cell: str) -> Path:
    """Return the path that a cell gives, from the folder of ``place``."""
    path = place.absolute().parent / cell
    return path.parent.resolve() / path.name


def _with_row(recording: Recording, row: Row, table: Path) -> Recording:
    row = {"subject": row["participant_id"]} | row if "participant_id" in row else row
    own = {} if recording.is_bids else {name: row[name] for name in ENTITIES if row.get(name)}
    annotations = None
    if cell := row.get("annotations", "").replace("\\", "/"):
        places = [table, *_places(recording), *([recording.root / "-"] if recording.root else [])]
        paths = [_beside(place, cell) for place in places]
        annotations = next(filter(Path.exists, paths), paths[0])
    entities = {**recording.entities, **own}
    return replace(recording, row=row, entities=entities, annotations=annotations)
