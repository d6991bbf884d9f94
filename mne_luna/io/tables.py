"""TSV and JSON files, as people and their spreadsheets save them."""

import csv
import io
import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from ..utils.checks import listing
from ..utils.files import atomic_write

MISSING = {"", "n/a", "na", "nan", "none", "null", "#n/a", "#div/0!", "#ref!", "#value!"}
# "none", "na" and "null" are fair classes; R and databases write their NA and NULL in capitals.
NO_LABEL = MISSING - {"none", "na", "null"} | {"NA", "NULL"}
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")  # or are these decimals?
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}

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
        lines = _with_points(_cells(path, text, separator), separator)
        for index, line in enumerate(lines[:10]):
            header = list(map(column_key, line))
            if wanted <= set(header):
                return [_row(path, header, row, separator, missing) for row in lines[index + 1 :]]
            if wanted & set(header) and not nearest:
                nearest = line
    nearest = nearest or re.split("[\t;,]", text.strip().partition("\n")[0].strip())
    absent = [name for name in required if column_key(name) not in map(column_key, nearest)]
    raise ValueError(
        f"{path} has no column {listing(absent)}. Its columns are {listing(nearest, 30)}."
    )


def is_missing(text: str, missing: Collection[str] = NO_LABEL) -> bool:
    """Whether a cell stands for no value."""
    text = plain_letters(text)
    return text in missing or text.lower() in missing


def _cells(path: Path, text: str, separator: str) -> list[list[str]]:
    """Return the lines that have any. In TSV, quotes that do not enclose whole cells are text."""

    def read(**how: Any) -> list[list[str]]:
        lines = csv.reader(
            io.StringIO(text, None), delimiter=separator, skipinitialspace=True, **how
        )
        return [line for line in ([cell.strip() for cell in line] for line in lines) if any(line)]

    if separator == "\t":
        with suppress(csv.Error):
            lines = read(strict=True)
            if not any("\n" in cell and "\t" in cell for line in lines for cell in line):
                return lines
    try:
        return read(quoting=csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL)
    except csv.Error as error:
        raise ValueError(f"{path} is not a table ({error}). Save it as TSV.") from None


def _with_points(lines: list[list[str]], separator: str) -> list[list[str]]:
    """Turn 1,234 into 1.234 where semicolons or other numbers show that commas are decimal."""
    numbers = [c for line in lines for c in line if "," in c and re.fullmatch(r"-?\d+,\d+", c)]
    if not numbers or (separator != ";" and all(map(THOUSANDS.fullmatch, numbers))):
        return lines
    return [[c.replace(",", ".") if THOUSANDS.fullmatch(c) else c for c in line] for line in lines]


def plain_letters(text: str) -> str:
    """Replace the full-width letters and digits that East Asian keyboards type."""
    return text if text.isascii() else text.translate(_NARROW)


def column_key(name: str) -> str:
    """Return "trial_type" for "Trial Type", and so on."""
    return re.sub(r"[\s-]+", "_", plain_letters(name).lower())


def _row(
    path: Path, header: list[str], cells: list[str], separator: str, missing: Collection[str]
) -> Row:
    if any(cells[len(header) :]) or (separator != "\t" and any("\t" in c for c in cells)):
        raise ValueError(
            f"In {path}, the row {listing(cells, 4)} does not fit the header's "
            f"{len(header)} columns. Save the file with tabs between the cells."
        )
    if any("\n" in cell and separator in cell for cell in cells):
        raise ValueError(
            f"In {path}, a quote in the row of {cells[0]!r} is never closed. Close or remove it."
        )
    pairs = [(k, v) for k, v in zip(header, cells, strict=False) if not is_missing(v, missing)]
    row = dict.fromkeys(header, "") | dict(pairs)
    if twice := [name for name, value in pairs if name and row[name] != value]:
        raise ValueError(f"{path} has several columns {twice[0]!r}, which differ. Rename one.")
    return row


def number(path: object, row: Row, column: str) -> float:
    """Return a cell as a number, with a point or a comma for decimals; NaN if it is empty."""
    text = row.get(column, "")
    if (value := math.nan if text.lower() in MISSING else as_number(text)) is None:
        check_unambiguous([text], f"Column {column!r} of {path}")
        raise ValueError(f"{path} has {text!r} in column {column!r}. Write a plain number, or n/a.")
    return value


def check_unambiguous(texts: Iterable[str], where: str) -> None:
    """Refuse a number whose comma may set off decimals or thousands."""
    if text := next(filter(THOUSANDS.fullmatch, texts), None):
        either = f"{text.replace(',', '.')} or {text.replace(',', '')}"
        raise ValueError(f"{where} has {text!r}, which may be {either}. Write it as one of those.")


def as_number(text: str) -> float | None:
    """Return the finite number that a text spells, if any."""
    try:
        value = float(plain_letters(text).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return (
        value if math.isfinite(value) and not ("_" in text or THOUSANDS.fullmatch(text)) else None
    )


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
        is_formula = isinstance(cell, str) and cell.startswith(tuple("=+-@"))
        return f"'{cell}" if is_formula and as_number(str(cell)) is None else cell

    with (
        atomic_write(path, overwrite=True) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerows(map(inert, row) for row in chain([header], rows))


def plain_label(label: object) -> str:
    """Return a label without its prefix, its case, or the zeros that spreadsheets change."""
    text = re.sub(r"^(sub|ses|task|acq|run)-", "", plain_letters(str(label)).strip().casefold())
    return str(int(match[1])) if (match := re.fullmatch(r"(\d+)([.,]0+)?", text)) else text


class Participants:
    """A table by ``participant_id``, like participants.tsv; empty if the file does not exist."""

    def __init__(self, path: Path, *required: str) -> None:
        self.path, exists = path, required or path.exists()
        rows = read_table(path, ["participant_id", *required], NO_LABEL) if exists else []
        self.columns = list(rows[0]) if rows else []
        self.ids = list(dict.fromkeys(row["participant_id"] for row in rows))
        self._rows: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            for key in {row["participant_id"], plain_label(row["participant_id"])}:
                self._rows[key].append(row)

    def values(self, subject: str, column: str) -> set[str]:
        """Return what the rows of a subject hold; their id as written counts before others."""
        rows = self._rows.get(f"sub-{subject}") or self._rows.get(plain_label(subject)) or []
        return {row.get(column_key(column), "") for row in rows} - {""}


def _text(path: Path) -> str:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is needed, but there is no such file.")
    fits = from_bytes(path.read_bytes(), threshold=math.inf, cp_isolation=ENCODINGS)
    # Nearly any bytes are valid cp1252, and by its looks a short UTF-8 text can pass for that.
    text = str(min(fits, key=lambda fit: fit.encoding == "cp1252", default=""))
    if not fits or "\0" in text:
        raise ValueError(f"{path} is not text that can be read. Save it as CSV or TSV, in UTF-8.")
    return unicodedata.normalize("NFC", text.replace("\xa0", " "))
