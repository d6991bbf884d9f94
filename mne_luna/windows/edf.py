"""Reading a Raw in pieces, including the EDF files that MNE misreads that way.

MNE resamples an EDF's slower channels over just the span it is asked for, so a piece differs
from the same span of the whole file. Nothing public tells which channels are slower: this
module has to look at the private attributes of MNE's reader.
"""

import tempfile
from collections.abc import Sequence

import mne
import numpy as np

WHOLE_READ_SAMPLES = 2**23


def slow_channels(raw: mne.io.BaseRaw, names: Sequence[str]) -> list[str]:
    """Return those of ``names`` that MNE would resample while reading them from disk."""
    if raw.preload:
        return []
    slow = set()
    for header, rows in zip(raw._raw_extras, raw._read_picks, strict=True):
        if "max_samp" in header:
            differs = header["n_samps"][header["sel"]][rows] != header["max_samp"]
            slow |= {raw.ch_names[i] for i in np.flatnonzero(differs)}
    return [name for name in names if name in slow]


class RawReader:
    """Reads spans of some channels, with the values that preloading would give.

    Slow EDF channels are read whole, a few at a time, into a temporary file.
    """

    def __init__(self, raw: mne.io.BaseRaw, picks: np.ndarray) -> None:
        self._raw, self._picks = raw, picks
        names = [raw.ch_names[i] for i in picks]
        self._is_slow = np.isin(names, slow_channels(raw, names))
        self._spill = tempfile.TemporaryFile() if self._is_slow.any() else None  # noqa: SIM115
        self._spilled = False

    def read(self, start: int, stop: int) -> np.ndarray:
        """Return a new (channels, samples) array."""
        if self._spill is None:
            return self._raw.get_data(self._picks, start, stop)
        if not self._spilled:
            self._spill_slow_channels()
        data = np.empty((len(self._picks), stop - start))
        if not self._is_slow.all():
            data[~self._is_slow] = self._raw.get_data(self._picks[~self._is_slow], start, stop)
        for index, row in enumerate(np.flatnonzero(self._is_slow)):
            self._spill.seek((index * int(self._raw.n_times) + start) * data.itemsize)
            self._spill.readinto(data[row])
        return data

    def close(self) -> None:
        """Delete the temporary file."""
        if self._spill is not None:
            self._spill.close()

    def _spill_slow_channels(self) -> None:
        assert self._spill is not None
        # Undo any cropping, so that each file is read from end to end.
        lengths = np.array([header["nsamples"] for header in self._raw._raw_extras])
        whole = self._raw.copy()
        whole._first_samps, whole._last_samps = np.zeros_like(lengths), lengths - 1
        offsets = np.cumsum(lengths) - lengths
        kept = np.column_stack([self._raw._first_samps, self._raw._last_samps + 1])
        picks, size = self._picks[self._is_slow], max(1, WHOLE_READ_SAMPLES // lengths.sum())
        for i in range(0, len(picks), size):
            for row in whole.get_data(picks[i : i + size]):
                for start, stop in kept + offsets[:, None]:
                    self._spill.write(row[start:stop])
        self._spilled = True
