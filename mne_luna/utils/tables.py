"""TSV and JSON files, as people and their spreadsheets save them."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from .checks import listing
from .files import atomic_write

MISSING = {"", "n/a", "na", "nan", "none", "null", "#n/a", "#div/0!", "#ref!", "#value!"}
NO_LABEL = MISSING - {"none"}  # "none" is a fair class, as of artifacts or of medication

Row = dict[str, str]


def read_table(
    path: Path, required: Sequence[str], missing: Collection[str] = MISSING
) -> list[Row]:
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
                return [
                    _row(path, header, cells, separator, missing) for cells in lines[index + 1 :]
                ]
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


def _row(
    path: Path, header: list[str], cells: list[str], separator: str, missing: Collection[str]
) -> Row:
    if any(cells[len(header) :]) or (separator != "\t" and any("\t" in c for c in cells)):
        raise ValueError(
            f"In {path}, the row {listing(cells, 4)} does not fit the header's "
            f"{len(header)} columns. Save the file with tabs between the cells."
        )
    if any("\n" in cell and separator in cell for cell in cells):
        raise ValueError(f"In {path}, a quote in the row of {cells[0]!r} is never closed.")
    row = dict.fromkeys(header, "")
    return row | {k: v for k, v in zip(header, cells, strict=False) if v.lower() not in missing}


def number(path: Path, row: Row, column: str) -> float:
    """Return a cell as a number, with a point or a comma for decimals; NaN if it is empty."""
    text = row.get(column, "")
    if (value := as_number(text) if text else math.nan) is None:
        raise ValueError(f"{path} has {text!r} in column {column!r}. Write a plain number, or n/a.")
    return value


def as_number(text: str) -> float | None:
    """Return the finite number that a text spells, if any."""
    try:
        value = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None


def read_json(path: Path) -> dict[str, Any]:
    """Return a JSON object, with its keys in lower case."""
    try:
        content = json.loads(_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold one JSON object, {{...}}.")
    return {key.strip().lower(): value for key, value in content.items()}


def read_log(path: Path) -> np.ndarray:
    """Return the columns of a run's log.csv by name, with NaN where there is no value."""
    return np.genfromtxt(path, delimiter=",", names=True, ndmin=1)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a TSV file whose text no spreadsheet takes for a formula."""

    def inert(cell: object) -> object:
        is_formula = isinstance(cell, str) and cell.startswith(tuple("=+-@"))
        return f"'{cell}" if is_formula and as_number(str(cell)) is None else cell

    with (
        atomic_write(path, overwrite=True) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerows(map(inert, row) for row in chain([header], rows))


def as_text(rows: Sequence[Sequence[str]]) -> str:
    """Lay a table out in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def write_json(path: Path, content: object) -> None:
    """Write an indented JSON file."""
    with atomic_write(path, overwrite=True) as scratch:
        scratch.write_text(json.dumps(as_json(content), indent=1) + "\n")


def differences(stored: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """Say which settings are not as they were stored, if any."""
    return "; ".join(
        f"{name} was {stored.get(name)!r:.200} and is now {value!r:.200}"
        for name, value in as_json(now).items()
        if stored.get(name) != value
    )


def as_json(content: Any) -> Any:
    """Return values as they read back from JSON, with arrays and tuples as lists."""
    return json.loads(json.dumps(content, default=lambda x: np.asarray(x).tolist()))


def _text(path: Path) -> str:
    content = path.read_bytes()
    text = content.decode(json.detect_encoding(content), errors="replace")
    return unicodedata.normalize("NFKC", text)
