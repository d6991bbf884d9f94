"""Small things that the standard library lacks."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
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


def options_in[Options](arguments: Mapping[str, Any], kind: type[Options]) -> Options:
    """Return a dataclass of those of a call's arguments that it has fields for."""
    names = (field.name for field in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: arguments[name] for name in names if name in arguments})


def own_cores() -> int:
    """Return this process's share of the cores, which under torchrun is that of one rank."""
    from joblib import cpu_count

    return max(1, cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
