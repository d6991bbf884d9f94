"""Which frequencies the model gets to see, and the filter edges that bring data there."""

import math
from typing import Any, NamedTuple

import mne
import numpy as np
from scipy import signal

from .edf_header import recorded_band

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


def held_band(inst: Any, picks: np.ndarray) -> Band:
    """Return the band of some channels, without an edge that their signals refute.

    MNE gives all channels the narrowest filter in an EDF file, such as an EMG's or a breathing
    belt's, and loaded Epochs and converted files no longer say whose it was.
    """
    if own := recorded_band(inst, picks):
        return Band(*own)
    low, high, sfreq = (
        inst.info["highpass"] or 0.0,
        inst.info["lowpass"] or np.inf,
        inst.info["sfreq"],
    )
    seconds = min(
        10, (inst.n_times if isinstance(inst, mne.io.BaseRaw) else len(inst.times)) / sfreq
    )
    # No amplifier has such edges for EEG, and filters that were applied since are steep.
    doubt_low, doubt_high = low >= max(3, 6 / seconds), high <= min(20, sfreq / 6)
    if not (doubt_low or doubt_high):
        return Band(low, high)
    if isinstance(inst, mne.io.BaseRaw):
        start = max(0, inst.n_times // 2 - round(5 * sfreq))
        data = inst.get_data(picks, start, start + round(10 * sfreq), verbose="error")
    else:
        data = inst.get_data(picks) if isinstance(inst, mne.Evoked) else inst[:8].get_data(picks)
    frequencies, power = signal.periodogram(np.nan_to_num(data), sfreq, "hann")

    def level(start: float, stop: float) -> float:
        some = power[..., (frequencies > start) & (frequencies <= stop)]
        return float(np.median(some)) if some.size else np.nan

    if doubt_low and level(0, low / 3) > 0.1 * level(low, min(2 * low, high + 1)):
        low = 0.0
    if doubt_high and level(2 * high + 4, 3 * high + 8) > 1e-4 * level(
        max(low, high / 2), high + 1
    ):
        high = np.inf
    return Band(low, high)


def usual_band(bands: list[Band]) -> Band:
    """Return what all have but the narrowest tenth; of four or more, at least but the narrowest."""
    n_odd = max(1, len(bands) // 10) if len(bands) >= 4 else 0
    lows, highs = np.sort(bands, axis=0).T.tolist()
    return Band(lows[-1 - n_odd], highs[n_odd])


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
