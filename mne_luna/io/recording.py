"""One recording, wherever it is from."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ..utils.files import file_stamp
from ..windows.windowing import Instance, fingerprint
from .events import (
    Event,
    annotation_rows,
    at_events,
    codes_of_names,
    events_in_rows,
    mark_damage,
    why_no_events,
)
from .readers import EXTENSIONS, as_continuous, read_file
from .sidecars import apply_sidecars, of_kind
from .tables import NO_LABEL, Row, plain_label, read_table

ENTITIES = ("subject", "session", "task", "acquisition", "run")
_POINTERS = b"/annex/objects/", b"version https://git-lfs"  # what such files hold in its place

Stamps = dict[str, list[int] | None]


@dataclass(frozen=True, eq=False)
class Recording:
    """A file that MNE reads, or a Raw, with all that is known of it before it is opened."""

    name: str  # its path, or "Raw 0" and so on
    raw: mne.io.BaseRaw | None = None
    root: Path | None = None  # the BIDS root, or the plain folder, that it was found in
    is_bids: bool = False
    entities: Mapping[str, str] = field(default_factory=dict)
    companions: tuple[str, ...] = ()  # the names of the recording's other files
    sidecars: tuple[Path, ...] = ()  # from the most general to the most specific
    row: Row = field(default_factory=dict)  # its row of a table of labels
    annotations: Path | None = None  # the file that this row names

    @property
    def path(self) -> Path:
        """The file that MNE opens."""
        return Path(self.name)

    @property
    def short_name(self) -> str:
        """Its path below its root, or else its file's name."""
        return self.path.relative_to(self.root).as_posix() if self.root else self.path.name

    @property
    def stem(self) -> str:
        """What the names of its results begin with, below their folder."""
        if self.is_bids:
            return re.sub(r"_split-\d+|_eeg\.[^/]*$", "", self.short_name)
        flat = self.short_name.replace(" " if self.raw else "/", "_")
        return Path(flat.removesuffix(".gz")).stem.lstrip(".")

    @property
    def events_file(self) -> Path | None:
        """The file that has its events, if it is not the recording itself."""
        return self.annotations or next(reversed(of_kind(self.sidecars, "events.tsv")), None)

    @property
    def has_event_table(self) -> bool:
        """Whether that file has columns."""
        return self.events_file is not None and self.events_file.suffix.lower() in (".tsv", ".csv")

    @cached_property
    def identity(self) -> str:
        """What tells it from all other recordings: a file's path, or a digest of a Raw."""
        if (raw := self.raw) is None:
            return self.name
        marks = np.ravel(raw.get_annotation_spans()).tolist(), list(raw.annotations.description)
        digest = hashlib.sha256(ascii([fingerprint(raw.info), marks]).encode())
        size = max(1, 2**22 // raw.info["nchan"])
        for start in range(0, raw.n_times, size):
            digest.update(raw.get_data(start=start, stop=start + size, verbose="error"))
        return f"a Raw with SHA-256 {digest.hexdigest()}"

    def read(self, *, continuous: bool = False) -> Instance:
        """Open it without loading it, with what its sidecars and events say of the data."""
        self._check_files()
        if self.raw is not None:
            inst = self.raw.copy() if self.annotations else self.raw
        else:
            apply_sidecars(inst := read_file(self.path), self.sidecars)
        if continuous and isinstance(inst, mne.BaseEpochs):
            inst = as_continuous(inst)
        if self.events_file and isinstance(inst, mne.io.BaseRaw):
            mark_damage(inst, self.events_file, self.event_rows(inst))
        return inst

    def read_raw(self) -> mne.io.BaseRaw:
        """Do the same for a job that cuts its own windows; epochs are laid end to end."""
        return self.read(continuous=True)

    def event_rows(self, raw: mne.io.BaseRaw | None = None) -> list[Row]:
        """Return its events as the rows of a table; ``raw`` saves opening it again."""
        if self.events_file and self.has_event_table:
            rows = read_table(self.events_file, ["onset"], NO_LABEL)
            if not (rows and re.match(r"\d{4}-\d\d-", rows[0]["onset"])):  # as MNE saves a CSV
                return rows
        return annotation_rows(self.read_raw() if raw is None else raw, self.events_file)

    def events(self, raw: mne.io.BaseRaw, column: str | None) -> list[Event]:
        """Return a column of its table of events, by default their names; or its annotations."""
        column = column if self.has_event_table else None
        return events_in_rows(self.events_file, self.event_rows(raw), column)

    def onsets_of(
        self, names: Sequence[str], raw: Instance, column: str | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the onsets of the events with these names, and each one's place among them."""
        if not isinstance(raw, mne.io.BaseRaw):
            raise ValueError("It is cut into epochs already. Leave out events=.")
        events = self.events(raw, column)
        if not (codes := codes_of_names(events, names)):
            raise ValueError(why_no_events(names, events, self.event_rows(raw)))
        return at_events(events, codes)

    def files(self) -> list[Path]:
        """Return all that it is known to be read from."""
        own = [] if self.raw else [self.path, *(self.path.parent / n for n in self.companions)]
        return [*own, *self.sidecars, *filter(None, [self.annotations])]

    def stamps(self, opened: Any = None) -> Stamps:
        """Return what changes with its files, and with any others that ``opened`` was read from."""
        more = () if self.raw else getattr(opened, "filenames", ())  # as a header names them
        return {str(path): file_stamp(path) for path in [*self.files(), *more] if path}

    def is_unchanged(self, stamps: Stamps) -> bool:
        """Whether it is as it was. Content that git-annex has dropped has not changed."""
        return all(
            stamps.get(name) == now or (now is None and Path(name).is_symlink())
            for name, now in ({name: file_stamp(name) for name in stamps} | self.stamps()).items()
        )

    def _check_files(self) -> None:
        folder = self.short_name.partition("/")[0]
        if self.is_bids and plain_label(self.path.name.partition("_")[0]) != plain_label(folder):
            raise ValueError(
                f"It lies in the folder of {folder}, but its name gives another subject. Move or "
                "rename it."
            )
        if self.is_bids and not self.name.lower().endswith(EXTENSIONS):
            raise ValueError(f"It has no file that MNE reads ({', '.join(EXTENSIONS)}).")
        for path in self.files():
            if not (path.exists() or path.is_symlink()):
                raise FileNotFoundError(f"{path} is missing.")
            is_small = path.is_file() and path.stat().st_size < 500
            if not path.exists() or (is_small and path.read_bytes().startswith(_POINTERS)):
                raise FileNotFoundError(
                    f"{path} is a link to content that is not here. Fetch it, as with 'datalad "
                    "get' or 'git lfs pull'."
                )
