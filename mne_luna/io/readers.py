"""Opening a file with MNE."""

import re
from collections.abc import Sequence
from pathlib import Path

import mne
import numpy as np

from ..windows import Instance

# In order of preference, where a BIDS recording is there in several formats.
EXTENSIONS = (".vhdr", ".edf", ".bdf", ".set", ".fif", ".cdt", ".cnt", ".gdf", ".mff", ".fif.gz",
              ".ahdr", ".lay", ".nedf", ".nxe", ".eeg")  # fmt: skip


def read_file(path: Path) -> Instance:
    """Open a file without loading it: as a Raw, unless it holds epochs or averages."""
    if re.search(r"[-_]epo\.fif(\.gz)?$", path.name):
        return mne.read_epochs(path, preload=False)
    if re.search(r"[-_]ave\.fif(\.gz)?$", path.name):
        return _as_epochs(mne.read_evokeds(path))
    try:
        raw = mne.io.read_raw(path)
    except TypeError:  # how MNE says that an EEGLAB file has trials
        if path.suffix.lower() != ".set":
            raise
        return mne.read_epochs_eeglab(path)
    if not raw.ch_names:
        raise ValueError("It has no signals. A hypnogram goes in the table of labels=.")
    return raw


def _as_epochs(evokeds: Sequence[mne.Evoked]) -> mne.BaseEpochs:
    """Return a row for each average, named after it."""
    first, names = evokeds[0], [evoked.comment or "" for evoked in evokeds]
    event_id = {name: code for code, name in enumerate(dict.fromkeys(names), start=1)}
    events = np.array([[row, 0, event_id[name]] for row, name in enumerate(names)])
    data = np.array([evoked.data for evoked in evokeds])
    return mne.EpochsArray(data, first.info, events, first.tmin, event_id, proj=False)
