"""Finding the EEG recordings of a BIDS root, and the sidecars that apply to each."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import mne_bids
import numpy as np
from mne.utils import logger

from ..utils.checks import listing
from ..utils.logs import warn
from ..utils.tables import read_json

# In order of preference, where one recording is there in several formats.
EXTENSIONS = (".vhdr", ".edf", ".bdf", ".set", ".fif", ".cdt", ".cnt", ".gdf", ".mff")
SIDECARS = ("eeg.json", "channels.tsv", "events.tsv", "electrodes.tsv", "coordsystem.json")

Filter = str | int | Sequence[str | int] | None
Listing = Callable[[Path], list[tuple[str, dict[str, str]]]]


class Filters(NamedTuple):
    """The labels to keep, of each entity; None keeps all."""

    subject: Filter
    session: Filter
    task: Filter
    acquisition: Filter
    run: Filter


@dataclass(frozen=True, slots=True)
class BidsFile:
    """A recording in a BIDS root."""

    root: Path
    name: str  # relative to the root
    subject: str
    companions: tuple[str, ...]  # the other files of the recording itself
    sidecars: tuple[str, ...]  # from the most general to the most specific

    @property
    def path(self) -> Path:
        """The file that MNE opens."""
        return self.root / self.name

    @property
    def parts(self) -> list[Path]:
        """That file and its companions."""
        return [self.path, *map(self.path.with_name, self.companions)]

    @property
    def entities(self) -> dict[str, str]:
        """The labels in the file's name, by entity."""
        return _entities(self.path.name)

    def sidecars_of(self, kind: str = "") -> list[Path]:
        """Return the sidecars of one of ``SIDECARS`` that apply, the most specific last."""
        return [self.root / name for name in self.sidecars if name.lower().endswith(kind)]


def find_recordings(roots: Sequence[Path], filters: Filters) -> list[BidsFile]:
    """Return the recordings whose entities pass the filters."""
    found = [pair for root in roots for pair in _search(root)]
    for entity, values in filters._asdict().items():
        if values is None:
            continue
        wanted = {plain_label(value): value for value in np.atleast_1d(values).tolist()}
        if not wanted:
            raise ValueError(f"{entity}s= is empty. Pass some labels, or None for all.")
        labels = sorted({entities[entity] for _, entities in found if entity in entities})
        if absent := wanted.keys() - set(map(plain_label, labels)):
            raise ValueError(
                f"No selected recording has {entity} {listing(wanted[k] for k in sorted(absent))}. "
                f"Choose among: {listing(labels, 20) or 'none'}."
            )
        found = [(f, e) for f, e in found if plain_label(e.get(entity, "")) in wanted]
    if unused := set(roots) - {file.root for file, _ in found}:
        warn(f"No recording of {listing(sorted(map(str, unused)))} passes the filters.")
    return [file for file, _ in found]


def recordings_beside(path: Path) -> list[BidsFile]:
    """Return the recordings in a file's folder, if that is one of a BIDS root."""
    for depth, folders in ((2, "sub-*/eeg"), (3, "sub-*/ses-*/eeg")):
        if path.match(f"{folders}/*"):
            return [
                file for file, _ in _recordings_in(path.parents[depth], path.parent, _list_folder)
            ]
    return []


def _search(root: Path) -> list[tuple[BidsFile, dict[str, str]]]:
    """Return every recording of a root with its entities.

    mne-bids' own search is not used, as it drops the links of a git-annex dataset whose
    content is absent, which must be reported, and stops at a name that it cannot parse.
    """
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is not a folder. Pass the root of a BIDS dataset.")
    list_folder = lru_cache(maxsize=8)(_list_folder)
    found = [
        (file, entities)
        for folder in sorted([*root.glob("sub-*/eeg"), *root.glob("sub-*/ses-*/eeg")])
        if folder.is_dir()
        for file, entities in _recordings_in(root, folder, list_folder)
    ]
    if not found:
        raise FileNotFoundError(
            f"{root} has no file like sub-*/[ses-*/]eeg/*_eeg.edf (or {', '.join(EXTENSIONS)}). "
            "Pass the folder that holds the sub-* folders; embed and predict also take files."
        )
    return found


def dataset_name(root: Path) -> str:
    """Return the name that a dataset gives itself, or else that of its folder."""
    try:
        return str(read_json(root / "dataset_description.json").get("name") or root.name)
    except (OSError, ValueError) as error:
        logger.info(f"Calling the dataset {root.name!r}, after its folder: {error}")
        return root.name


def plain_label(label: object) -> str:
    """Return a label without its prefix, its case, or the zeros that spreadsheets change."""
    text = re.sub(r"^(sub|ses|task|acq|run)-", "", str(label).strip().casefold())
    return str(int(match[1])) if (match := re.fullmatch(r"(\d+)([.,]0+)?", text)) else text


def _recordings_in(
    root: Path, folder: Path, list_folder: Listing
) -> Iterator[tuple[BidsFile, dict[str, str]]]:
    parts: dict[str, list[tuple[str, dict[str, str]]]] = {}
    for name, entities in list_folder(folder):
        stem, _, extension = name.partition(".")
        if stem.endswith("_eeg") and extension.lower() != "json":
            parts.setdefault(re.sub(r"_split-\d+", "", stem), []).append((name, entities))
    where = folder.relative_to(root)
    for files in parts.values():
        readable = [f for ext in EXTENSIONS for f in files if f[0].lower().endswith(ext)]
        name, entities = (readable or files)[0]  # what cannot be read is reported later
        sidecars = tuple(
            (level / sidecar).as_posix()
            for level in [*reversed(where.parents), where]
            for sidecar in _applicable(list_folder(root / level), entities)
        )
        companions = tuple(other for other, _ in files if other != name)
        subject = where.parts[0].removeprefix("sub-")
        yield (
            BidsFile(root, (where / name).as_posix(), subject, companions, sidecars),
            entities,
        )


def _applicable(files: list[tuple[str, dict[str, str]]], entities: Mapping[str, str]) -> list[str]:
    """Apply BIDS' inheritance principle within a folder; of several spaces, the head's wins."""
    ranks = {
        name: (
            len(own.keys() - {"space"}),
            own.get("space") == "CapTrak",
            "space" not in own,
        )
        for name, own in files
        if name.rpartition("_")[2].lower() in SIDECARS
        and all(entities.get(k) == v for k, v in own.items() if k != "space")
    }
    return sorted(ranks, key=ranks.__getitem__)


def _list_folder(folder: Path) -> list[tuple[str, dict[str, str]]]:
    names = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    return [(name, _entities(name)) for name in names if "." in name]


def _entities(name: str) -> dict[str, str]:
    """Parse a name pair by pair, as mne-bids refuses entities that are out of order."""
    return dict(map(_entity, name.split("_")[:-1]))


@lru_cache(maxsize=1024)
def _entity(pair: str) -> tuple[str, str]:
    known = mne_bids.get_entities_from_fname(pair, on_error="ignore")
    return next(((key, value) for key, value in known.items() if value), (pair, ""))
