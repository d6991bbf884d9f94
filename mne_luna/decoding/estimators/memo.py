"""Remembering the features of trials, which cross-validation asks for once in every fold."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable
from threading import Lock

import numpy as np

MAX_BYTES = 2**28

_rows: OrderedDict[bytes, np.ndarray] = OrderedDict()
_n_bytes = 0
_lock = Lock()


def remembered(
    compute: Callable[[np.ndarray], np.ndarray], trials: np.ndarray, context: bytes
) -> np.ndarray:
    """Return a row for each trial, calling ``compute`` with the indices of those not seen yet.

    ``context`` must hold everything, besides the trial's samples, that its row depends on.
    """
    global _n_bytes
    prefix = hashlib.sha256(context).digest()
    keys = [prefix + hashlib.sha256(np.ascontiguousarray(x).data).digest() for x in trials]
    with _lock:
        found = {key: _rows[key] for key in keys if key in _rows}
    if new := [index for index, key in enumerate(keys) if key not in found]:
        rows = zip(new, compute(np.array(new)), strict=True)
        found |= {keys[index]: row.copy() for index, row in rows}
    with _lock:
        for key, row in found.items():
            _n_bytes += 0 if key in _rows else row.nbytes
            _rows[key] = row
            _rows.move_to_end(key)
        while _n_bytes > MAX_BYTES:
            _n_bytes -= _rows.popitem(last=False)[1].nbytes
    return np.stack([found[key] for key in keys])
