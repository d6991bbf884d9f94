"""Data frames as plain values. pandas' own JSON rounds floats and loses types."""

from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def import_pandas() -> ModuleType:
    """Import pandas, which is optional."""
    try:
        import pandas
    except ImportError:
        raise ImportError("Tables and metadata need pandas: pip install pandas") from None
    return pandas


def frame_to_dict(frame: "pd.DataFrame") -> dict[str, Any]:
    """Return what JSON can hold of a frame, which is all or an error."""
    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    return {
        "index": [_column_to_dict(level) for level in levels],
        "columns": [_column_to_dict(column) for _, column in frame.items()],
    }


def frame_from_dict(stored: dict[str, Any]) -> "pd.DataFrame":
    """Undo :func:`frame_to_dict`."""
    pd = import_pandas()
    levels, columns = (list(map(_column_from_dict, stored[k])) for k in ("index", "columns"))
    frame = pd.concat(columns, axis=1) if columns else pd.DataFrame(index=levels[0].index)
    frame.index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    return frame


def _column_to_dict(column: Any) -> dict[str, Any]:
    stored = {"name": _plain(column.name, column.name), "dtype": str(column.dtype)}
    if column.dtype == "category":
        array = column.array
        categories = _column_to_dict(array.categories)
        values = {"values": array.codes.tolist(), "ordered": bool(array.ordered)}
        return stored | values | {"categories": categories}
    return stored | {"values": [_plain(value, column.name) for value in column]}


def _column_from_dict(stored: dict[str, Any]) -> "pd.Series":
    pd = import_pandas()
    values, dtype = stored["values"], stored["dtype"]
    if dtype == "category":
        categories = _column_from_dict(stored["categories"]).rename(None)
        values, dtype = pd.Categorical.from_codes(values, categories, stored["ordered"]), None
    elif dtype.startswith("interval"):
        values = [value and pd.Interval(*value) for value in values]
    name = stored["name"]
    return pd.Series(values, dtype=dtype, name=tuple(name) if isinstance(name, list) else name)


def _plain(value: Any, column: object) -> Any:
    pd = import_pandas()
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item, column) for item in value]
    if isinstance(value, pd.Interval):
        return _plain([value.left, value.right, value.closed], column)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(
        f"The metadata column {column!r} holds a {type(value).__name__}, which cannot be "
        "saved. Convert it to text or numbers in emb.metadata first."
    )
