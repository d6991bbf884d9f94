"""Checks of option values, with messages that quote the value and the remedy."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    """Require one of a few strings, or None."""
    if not isinstance(value, str | None) or value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {allowed}, got {value!r}.")


def check_positive(
    name: str, value: object, *, what: str = "number", optional: bool = False
) -> None:
    """Require a finite number above zero."""
    if optional and value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive {what}, got {value!r}.")


def check_count(name: str, value: object, *, least: int = 1, optional: bool = False) -> None:
    """Require a whole number."""
    if optional and value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, got {value!r}.")


def check_fraction(name: str, value: object) -> None:
    """Require a number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, got {value!r}.")


def check_flag(name: str, value: object) -> None:
    """Require True or False, since any string would pass for True."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, got {value!r}.")


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    quoted = [repr(item) for item in items]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def check_span(tmin: float | None, tmax: float | None) -> tuple[float, float] | None:
    """Return the start and the length of an epoch, if any is asked for."""
    if tmin is None and tmax is None:
        return None
    start = 0.0 if tmin is None else tmin
    if tmax is None:
        raise ValueError("An epoch needs an end: pass tmax= with tmin=.")
    if not -math.inf < start < tmax < math.inf:
        raise ValueError(f"tmax must be later than tmin=, got {tmax!r} and {start!r} s.")
    return float(start), float(tmax - start)
