"""The recordings of a job that takes them one by one: a BIDS root's, or any files."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ..inputs.recording import Instance
from ..utils.checks import listing
from ..utils.files import PathLike
from .bids import BidsFile, Filters, find_recordings, recordings_beside
from .sidecars import read_recording

ENTITIES = ("subject", "session", "task", "acquisition", "run")


@dataclass(frozen=True)
class Recording:
    """A file that MNE reads; with its sidecars, if it is in a BIDS root."""

    path: Path
    bids: BidsFile | None = None

    @property
    def stem(self) -> str:
        """What the names of its results begin with, below their folder."""
        if self.bids:
            return re.sub(r"_split-\d+|_eeg\.[^/]*$", "", self.bids.name)
        return Path(self.path.name.removesuffix(".gz")).stem.lstrip(".")

    @property
    def entities(self) -> dict[str, str]:
        """Its name and BIDS labels, with "" for those that it lacks."""
        found = self.bids.entities | {"subject": self.bids.subject} if self.bids else {}
        name = self.bids.name if self.bids else self.path.name
        return {"file": name} | {entity: found.get(entity, "") for entity in ENTITIES}

    def parts(self) -> list[Path]:
        """Return the files that it may be read from."""
        if self.bids:
            return [*self.bids.parts, *self.bids.sidecars_of()]
        beside = (self.path.with_suffix(suffix) for suffix in (".vmrk", ".eeg", ".fdt"))
        return [self.path, *filter(Path.exists, beside), *self.path.glob("*")]

    def read(self) -> Instance:
        """Open it without loading it: as a Raw, unless it holds epochs or averages."""
        if self.bids:
            return read_recording(self.bids)
        if re.search(r"[-_]epo\.fif(\.gz)?$", self.path.name):
            return mne.read_epochs(self.path, preload=False)
        if re.search(r"[-_]ave\.fif(\.gz)?$", self.path.name):
            return _as_epochs(mne.read_evokeds(self.path))
        try:
            return mne.io.read_raw(self.path)
        except TypeError:  # how MNE says that an EEGLAB file has trials
            if self.path.suffix.lower() != ".set":
                raise
            return mne.read_epochs_eeglab(self.path)


def find_files(data: PathLike | Sequence[PathLike], filters: Filters) -> list[Recording]:
    """Return the recordings of one root, or of some files."""
    items: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise TypeError(
            "data must be a BIDS root, or one or more files. For an MNE object, use embed()."
        )
    paths = list(dict.fromkeys(Path(item).expanduser().absolute() for item in items))
    if absent := [str(path) for path in paths if not (path.exists() or path.is_symlink())]:
        raise FileNotFoundError(f"There is no {listing(absent)}. Pass a recording or a BIDS root.")
    roots = [
        path.resolve() for path in paths if path.is_dir() and path.suffix not in (".mff", ".ds")
    ]
    if roots and len(paths) > 1:
        raise ValueError(
            "Pass one BIDS root, or files. Give each root an output folder of its own."
        )
    if roots:
        return [Recording(file.path, file) for file in find_recordings(roots, filters)]
    if any(value is not None for value in filters):
        raise ValueError(
            "subjects=, tasks= and the like choose within a BIDS root, not among files."
        )
    paths = [path.parent.resolve() / path.name for path in paths]
    folders = {path.parent: path for path in paths}
    in_roots = {file.path: file for path in folders.values() for file in recordings_beside(path)}
    return [Recording(path, in_roots.get(path)) for path in paths]


def _as_epochs(evokeds: Sequence[mne.Evoked]) -> mne.BaseEpochs:
    """Return a row for each average, named after it."""
    first, names = evokeds[0], [evoked.comment or "" for evoked in evokeds]
    event_id = {name: code for code, name in enumerate(dict.fromkeys(names), start=1)}
    events = np.array([[row, 0, event_id[name]] for row, name in enumerate(names)])
    data = np.array([evoked.data for evoked in evokeds])
    return mne.EpochsArray(data, first.info, events, first.tmin, event_id, proj=False)
