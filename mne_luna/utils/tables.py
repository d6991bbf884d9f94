"""TSV and JSON files, as people and their spreadsheets save them."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .checks import listing
from .files import atomic_write

MISSING = {"", "n/a", "na", "nan", "none", "null", "#n/a", "#div/0!", "#ref!", "#value!"}

Row = dict[str, str]


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """Return the rows under the first line that has the required columns.

    Column names are as from :func:`column_key`, cells are stripped, and missing values are empty.
    """
    text, wanted = _text(path), set(map(column_key, required))
    if not text.strip():
        return []
    nearest: list[str] = []
    for separator in "\t;,":
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        try:
            lines = [[cell.strip() for cell in line] for line in reader]
        except csv.Error as error:
            raise ValueError(f"{path} is not a table ({error}). Save it as TSV.") from None
        lines = [line for line in lines if any(line)]
        for index, line in enumerate(lines[:10]):
            header = list(map(column_key, line))
            if wanted <= set(header):
                return [_row(path, header, cells, separator) for cells in lines[index + 1 :]]
            if wanted & set(header) and not nearest:
                nearest = line
    nearest = nearest or text.strip().partition("\n")[0].strip().split("\t")
    absent = [name for name in required if column_key(name) not in map(column_key, nearest)]
    raise ValueError(
        f"{path} has no column {listing(absent)}. Its columns are {listing(nearest, 30)}."
    )


def column_key(name: str) -> str:
    """Return "trial_type" for "Trial Type", and so on."""
    return re.sub(r"[\s-]+", "_", name.lower())


def _row(path: Path, header: list[str], cells: list[str], separator: str) -> Row:
    if any(cells[len(header) :]) or (separator != "\t" and any("\t" in c for c in cells)):
        raise ValueError(
            f"In {path}, the row {listing(cells, 4)} does not fit the header's "
            f"{len(header)} columns. Save the file with tabs between the cells."
        )
    if any("\n" in cell and separator in cell for cell in cells):
        raise ValueError(f"In {path}, a quote in the row of {cells[0]!r} is never closed.")
    row = dict.fromkeys(header, "")
    return row | {k: v for k, v in zip(header, cells, strict=False) if v.lower() not in MISSING}


def number(path: Path, row: Row, column: str) -> float:
    """Return a cell as a number, with a point or a comma for decimals; NaN if it is empty."""
    text = row.get(column, "")
    try:
        return float(text.replace(",", ".").replace("−", "-")) if text else math.nan
    except ValueError:
        raise ValueError(
            f"{path} has {text!r} in column {column!r}. Write a plain number, or n/a."
        ) from None


def read_json(path: Path) -> dict[str, Any]:
    """Return a JSON object, with its keys in lower case."""
    try:
        content = json.loads(_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold one JSON object, {{...}}.")
    return {key.strip().lower(): value for key, value in content.items()}


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a TSV file whose text no spreadsheet takes for a formula."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell

    with (
        atomic_write(path, overwrite=True) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerows([header, *(map(inert, row) for row in rows)])


def write_json(path: Path, content: object) -> None:
    """Write an indented JSON file."""
    with atomic_write(path, overwrite=True) as scratch:
        scratch.write_text(json.dumps(content, indent=1) + "\n")


def _text(path: Path) -> str:
    content = path.read_bytes()
    text = content.decode(json.detect_encoding(content), errors="replace")
    return unicodedata.normalize("NFKC", text)
