"""Finding the EEG recordings of a BIDS root, and the sidecars that apply to each.

mne-bids' own search is not used, as it drops the links of a git-annex dataset whose content is
absent, which must be reported, and stops at a name that it cannot parse.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from .readers import EXTENSIONS
from .recording import ENTITIES, Recording
from .tables import read_json

SIDECARS = ("eeg.json", "channels.tsv", "events.tsv", "electrodes.tsv", "coordsystem.json")
EEG_FOLDERS = ("eeg", "ses-*/eeg")  # below a subject's folder

_KEYS = dict(zip(("sub", "ses", "task", "acq", "run"), ENTITIES, strict=True))

Listing = list[tuple[str, dict[str, str]]]  # a folder's files, with the entities in their names


def recordings_in_root(root: Path, subject: str = "sub-*") -> list[Recording]:
    """Return every recording of a root; none if the folder is not one."""
    list_folder = lru_cache(maxsize=8)(_list_folder)
    folders = sorted(path for below in EEG_FOLDERS for path in root.glob(f"{subject}/{below}/"))
    return [one for folder in folders for one in _recordings_in(root, folder, list_folder)]


def recordings_in_folder(folder: Path) -> list[Recording]:
    """Return the recordings in a folder, if it is one of a BIDS root's."""
    for depth, below in enumerate(EEG_FOLDERS, start=1):
        if folder.match(f"sub-*/{below}"):
            return list(_recordings_in(folder.parents[depth], folder, _list_folder))
    return []


def dataset_name(root: Path) -> str:
    """Return the name that a dataset gives itself, or else that of its folder."""
    with suppress(OSError, ValueError):
        return str(read_json(root / "dataset_description.json").get("name") or root.name)
    return root.name


def _recordings_in(
    root: Path, folder: Path, list_folder: Callable[[Path], Listing]
) -> Iterator[Recording]:
    parts: dict[str, Listing] = defaultdict(list)
    for name, entities in list_folder(folder):
        stem, _, extension = name.partition(".")
        if stem.endswith("_eeg") and extension.lower() != "json":
            parts[re.sub(r"_split-\d+", "", stem)].append((name, entities))
    where = folder.relative_to(root)
    for files in parts.values():
        readable = [f for ext in EXTENSIONS for f in files if f[0].lower().endswith(ext)]
        name, entities = (readable or files)[0]  # what cannot be read is reported later
        yield Recording(
            str(folder / name),
            root=root,
            is_bids=True,
            entities=entities | {"subject": where.parts[0].removeprefix("sub-")},
            companions=tuple(other for other, _ in files if other != name),
            sidecars=tuple(
                root / level / sidecar
                for level in [*reversed(where.parents), where]
                for sidecar in _applicable(list_folder(root / level), entities)
            ),
        )


def _applicable(files: Listing, entities: Mapping[str, str]) -> list[str]:
    """Apply BIDS' inheritance principle within a folder; of several spaces, the head's wins."""
    ranks = {
        name: (len(own.keys() - {"space"}), own.get("space") == "CapTrak", "space" not in own)
        for name, own in files
        if name.rpartition("_")[2].lower() in SIDECARS
        and all(entities.get(k) == v for k, v in own.items() if k != "space")
    }
    return sorted(ranks, key=ranks.__getitem__)


def _list_folder(folder: Path) -> Listing:
    names = sorted(path.name for path in folder.iterdir() if "." in path.name)
    return [(name, _entities(name)) for name in names if not name.startswith(".")]


def _entities(name: str) -> dict[str, str]:
    pairs = (pair.partition("-") for pair in name.split("_")[:-1])
    return {_KEYS.get(key, key): label for key, _, label in pairs}
