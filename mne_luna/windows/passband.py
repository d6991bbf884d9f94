"""Which frequencies the model gets to see, and the filter edges that bring data there."""

import math
from typing import Any, NamedTuple

HIGHPASS = 0.1
LOWPASS = 75.0
# The scalp gives so little EEG above this that a recording at 128 Hz can stand in for any.
TOP_OF_EEG = 60.0
_SLACK = 1.01  # headers round their edges


class Band(NamedTuple):
    """Edges in Hz; a lower edge of 0 is no high-pass."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:.3g}–{self.high:.3g} Hz"


def as_band(passband: Any) -> Band | None:
    """Check a ``passband=`` argument, in which None leaves an edge open."""
    if passband is None:
        return None
    try:
        low, high = passband
        band = Band(float(low or 0), float(LOWPASS if high is None else high))
    except (TypeError, ValueError):
        band = Band(math.nan, math.nan)
    if not 0 <= band.low < band.high <= LOWPASS:
        raise ValueError(
            f"passband must be a lower and an upper edge from 0 to {LOWPASS:g} Hz, got "
            f"{passband!r}."
        )
    return band


def lacks(own: Band, wanted: Band) -> bool:
    """Whether data miss a part of a band that matters."""
    lacks_slow = own.low > _SLACK * max(wanted.low, HIGHPASS)
    return lacks_slow or _SLACK * own.high < min(wanted.high, TOP_OF_EEG)


def plan_band(
    sfreq: float, own: Band, wanted: Band | None, *, continuous: bool
) -> tuple[Band, Band]:
    """Return the edges to filter at, and the band that the data then have."""
    usual = Band(HIGHPASS if continuous else 0.0, min(LOWPASS, 0.95 * sfreq / 2))
    own = Band(float(own.low), float(min(own.high, usual.high)))
    if wanted is None:
        return usual, Band(max(own.low, usual.low), own.high)
    if lacks(own, wanted):
        low, high = max(own.low, wanted.low), min(own.high, wanted.high)
        raise ValueError(
            f"The model needs the passband {wanted}, but these data, at {sfreq:g} Hz, "
            f"hold only {own}. Use data that are filtered less"
            + (f", or train with passband=({low:g}, {high:g})." if low < high else ".")
        )
    # An edge that the data have already is not applied twice.
    low = wanted.low if wanted.low > _SLACK * own.low else usual.low * (wanted.low >= HIGHPASS)
    return Band(low, wanted.high if _SLACK * wanted.high < own.high else usual.high), wanted
