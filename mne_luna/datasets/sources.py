"""The recordings of a job, from BIDS roots or from memory, each with its options."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import mne
import mne_bids
import numpy as np

from ..inputs.channels import Channels
from ..inputs.montages import Montage, plain_montage
from ..inputs.passband import Band
from ..inputs.picking import Picks
from ..inputs.recording import open_windows
from ..inputs.referencing import REFERENCES
from ..inputs.windows import Windows, check_length
from ..model.config import SFREQ
from ..utils.checks import check_choice, check_positive, listing
from ..utils.files import PathLike, file_stamp
from .bids import BidsFile, Filters, find_recordings
from .sidecars import read_recording

Data: TypeAlias = PathLike | mne.io.BaseRaw | Sequence[PathLike | mne.io.BaseRaw]
PerRoot = Mapping[PathLike, Mapping[str, Any]]


@dataclass(frozen=True)
class Reading:
    """How recordings are turned into windows; the options are those of ``embed``."""

    picks: Picks
    montage: Montage | None
    reference: str | None
    window: float
    passband: Band | None = None

    def __post_init__(self) -> None:
        # A slip here must stop the job at once, not be a reason to skip every recording.
        check_choice("reference", self.reference, REFERENCES)
        check_positive("window", self.window, what="number of seconds")
        check_length(round(self.window * SFREQ), n_channels=1)
        self.describe()

    def describe(self) -> dict[str, Any]:
        """Return the options as plain values."""
        picks = (
            repr(self.picks) if isinstance(self.picks, slice) else np.asarray(self.picks).tolist()
        )
        plain = {
            "window": float(self.window),
            "picks": picks,
            "montage": plain_montage(self.montage),
        }
        return vars(self) | plain


@dataclass(frozen=True, eq=False)
class Cuts:
    """Where a recording's windows lie, in place of a regular grid."""

    onsets: np.ndarray  # ascending, in seconds
    tmin: float | None  # None unless the onsets are those of events that the EEG is tied to
    spared: tuple[str, ...]  # BAD annotations that are labels, not reasons to reject


@dataclass(frozen=True, slots=True)
class Source:
    """One recording."""

    name: str
    origin: BidsFile | mne.io.BaseRaw
    reading: Reading
    cuts: Cuts | None = None

    @property
    def file(self) -> BidsFile | None:
        """The recording's place in a BIDS root, unless it is a Raw."""
        return self.origin if isinstance(self.origin, BidsFile) else None

    def open(self) -> tuple[mne.io.BaseRaw, Channels, Windows]:
        """Read the header and plan the windows."""
        raw = read_recording(self.file) if self.file else self.origin
        options = vars(self.reading)
        if cuts := self.cuts:
            span = cuts.tmin or 0.0, self.reading.window
            options = options | {"onsets": cuts.onsets, "span": span, "spared": cuts.spared}
        return raw, *open_windows(raw, **options)

    def stamps(self) -> dict[str, list[int] | None]:
        """Return what changes with the files of a BIDS recording and its sidecars."""
        paths = [*self.file.parts, *self.file.sidecars_of()] if self.file else []
        return {str(path): file_stamp(path) for path in paths}

    def identity(self) -> str:
        """Return a digest of the options, and of a file's path or a Raw's content."""
        digest = hashlib.sha256(repr(self.reading.describe()).encode())
        if cuts := self.cuts:
            digest.update(ascii([cuts.onsets.tolist(), cuts.tmin, cuts.spared]).encode())
        if self.file:
            digest.update(os.fsencode(self.file.path))
            return digest.hexdigest()
        raw: mne.io.BaseRaw = self.origin
        info = raw.info
        chs = [(c["ch_name"], c["kind"], c["coil_type"], c["loc"].tolist()) for c in info["chs"]]
        marks = (
            np.ravel(raw.get_annotation_spans()).tolist(),
            list(raw.annotations.description),
        )
        digest.update(repr([chs, marks, info["bads"], info["sfreq"], info["line_freq"]]).encode())
        if not raw.preload:
            digest.update(ascii([file_stamp(f) for f in raw.filenames if f]).encode())
        size = max(1, 2**22 // len(chs))
        for start in range(0, raw.n_times, size):
            digest.update(raw.get_data(start=start, stop=start + size, verbose="error"))
        return digest.hexdigest()


def split_data(data: Data) -> tuple[list[Path], list[mne.io.BaseRaw]]:
    """Return the distinct roots and the Raws of a ``data`` argument."""
    items = list(data) if isinstance(data, list | tuple) else [data]
    if strange := [x for x in items if not isinstance(x, str | os.PathLike | mne.io.BaseRaw)]:
        raise TypeError(f"data must be BIDS roots or Raws, got {type(strange[0]).__name__}.")
    if any(isinstance(item, mne_bids.BIDSPath) for item in items):
        raise TypeError(
            "Pass a BIDSPath's root, and choose recordings with subjects= and the like."
        )
    if not items:
        raise ValueError("data is empty. Pass at least one BIDS root or Raw.")
    roots = [Path(x).expanduser().resolve() for x in items if isinstance(x, str | os.PathLike)]
    return list(dict.fromkeys(roots)), [x for x in items if isinstance(x, mne.io.BaseRaw)]


def check_outside(folder: Path, roots: Sequence[Path], option: str) -> None:
    """Refuse to write into source data; BIDS sets ``derivatives`` aside for results."""
    for root in roots:
        if folder.is_relative_to(root) and not folder.is_relative_to(root / "derivatives"):
            raise ValueError(
                f"{folder} is inside the dataset {root}, which is never written to. Pass another "
                f"{option}=."
            )


def find_sources(
    data: Data, filters: Filters, reading: Reading, per_root: PerRoot | None
) -> list[Source]:
    """Return the recordings that pass the filters, then the Raws."""
    roots, raws = split_data(data)
    readings = dict.fromkeys(roots, reading)
    for root, options in (per_root or {}).items():
        if (path := Path(root).expanduser().resolve()) not in readings:
            raise ValueError(f"{root} has options but is not among {listing(map(str, roots))}.")
        for option in options:
            check_choice("A root's option", option, ["picks", "montage", "reference"])
        readings[path] = Reading(**{**vars(readings[path]), **options})
    files = find_recordings(roots, filters)
    return [
        *(Source(str(file.path), file, readings[file.root]) for file in files),
        *(Source(f"Raw {index}", raw, reading) for index, raw in enumerate(raws)),
    ]
