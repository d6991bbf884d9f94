"""An EDF+D file on the axis of its clock, which its events and all tables count on."""

from pathlib import Path
from typing import Any

import mne
import numpy as np

from ..windows.edf import slow_channels
from ..windows.edf_header import Pauses, read_pauses


def with_pauses(raw: mne.io.BaseRaw, path: Path) -> mne.io.BaseRaw:
    """Return a file's Raw with its pauses, if any, put back as MNE marks those of other formats."""
    pauses = read_pauses(raw._raw_extras[0], path)
    if pauses is None:
        return raw
    return _PausedRaw(raw.load_data() if slow_channels(raw, raw.ch_names) else raw, pauses)


class _PausedRaw(mne.io.BaseRaw):
    """Reads from the stored samples, and gives zeros during a pause."""

    def __init__(self, stored: mne.io.BaseRaw, pauses: Pauses) -> None:
        sfreq = stored.info["sfreq"]
        starts, places = np.rint(np.array([pauses.stored, pauses.clock]) * sfreq).astype(int)
        ends = places + np.diff(starts, append=stored.n_times)
        extras = {"stored": stored, "parts": np.column_stack([starts, places, ends]).tolist()}
        super().__init__(
            stored.info.copy(), last_samps=[ends[-1] - 1], filenames=[None], raw_extras=[extras]
        )
        marks = list(pauses.marks)
        for end, place in zip(ends[:-1] / sfreq, places[1:] / sfreq, strict=True):
            marks += [(end, place - end, "BAD_ACQ_SKIP"), (place, 0.0, "EDGE boundary")]
        self.set_annotations(mne.Annotations(*zip(*marks, strict=True)))

    def _read_segment_file(
        self, data: np.ndarray, idx: Any, fi: int, start: int, stop: int, cals: Any, mult: Any
    ) -> None:
        stored, data[:] = self._raw_extras[fi]["stored"], 0
        picks = np.arange(stored.info["nchan"])[idx]
        for source, place, end in self._raw_extras[fi]["parts"]:
            if (first := max(start, place)) < (last := min(stop, end)):
                some = stored.get_data(picks, first - place + source, last - place + source)
                data[:, first - start : last - start] = some if mult is None else mult @ some
