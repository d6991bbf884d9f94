"""Two small things that the standard library lacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np


@contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    """Give a variable a value in this thread, for the length of the block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Cut an array into pieces of a size, and a last one of what remains."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]
