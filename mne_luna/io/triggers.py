"""The codes on a recording's trigger lines."""

import mne
import numpy as np

SETTLING_SECONDS = 0.002  # the bits of a code do not all change at once
_SUMS = ("STI101", "STI 014", "STI014")  # the lines that hold all others


def find_triggers(raw: mne.io.BaseRaw) -> list[tuple[float, str]]:
    """Return each trigger's time and code. Those of a second line are named like "LINE/5"."""
    kinds = zip(raw.ch_names, raw.get_channel_types(), strict=True)
    names, sfreq = [name for name, kind in kinds if kind == "stim"], raw.info["sfreq"]
    found = []
    for number, name in enumerate([name for name in _SUMS if name in names][:1] or names):
        line = np.rint(np.nan_to_num(raw.get_data([name], verbose="error")[0])).astype(int)
        if name.lower() == "status" or line.min() < 0:  # above 16 bits: BioSemi's status, or a sign
            line &= 0xFFFF
        line &= ~(np.bitwise_and.reduce(line) & ~0xFF)  # unused inputs that stay high
        steps = _steps(line, max(1, round(SETTLING_SECONDS * sfreq)))
        found += [(at / sfreq, f"{name}/{code}" if number else str(code)) for at, code in steps]
    return found


def _steps(line: np.ndarray, settling: int) -> list[tuple[int, int]]:
    """Return where the line takes each code but 0, without the states on its way there."""
    starts = np.r_[0, np.flatnonzero(np.diff(line)) + 1]
    codes, runs = line[starts], np.arange(len(starts))
    is_held = np.diff(starts, append=len(line)) > settling
    before = codes[np.maximum.accumulate(np.where(is_held, runs, 0))]
    after = codes[np.minimum.accumulate(np.where(is_held, runs, runs[-1])[::-1])[::-1]]
    # On the way, each bit is as it was or as it will be.
    is_passing = ~is_held & (((codes ^ before) & (codes ^ after)) == 0) & (before != after)
    kept = np.flatnonzero(~is_passing)
    firsts = np.r_[0, kept[:-1] + 1]  # a code counts from its first bit
    pairs = zip(starts[firsts].tolist(), codes[kept].tolist(), strict=True)
    return [(start, code) for start, code in pairs if code]
