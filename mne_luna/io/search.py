"""From the ``data`` argument of a job to its recordings."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import mne

from ..utils.checks import listing
from ..utils.files import PathLike
from ..utils.logs import warn
from .bids import recordings_in_folder, recordings_in_root
from .readers import EXTENSIONS, FOLDERS
from .recording import ENTITIES, Recording
from .tables import plain_label

type Data = PathLike | mne.io.BaseRaw | Sequence[PathLike | mne.io.BaseRaw]

# Files with a recording's extension that hold no scalp EEG.
_OTHER_FILES = re.compile(
    r"[-_]((eve|annot|ica|cov|proj|trans|fwd|inv|dig)\.fif|(ieeg|meg)\.)", re.I
)


def find_recordings(data: Data) -> list[Recording]:
    """Return each recording of some BIDS roots, ``BIDSPath``s, folders, files and Raws once."""
    items: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not items:
        raise ValueError("data is empty. Pass at least one folder, file or Raw.")
    found: list[Recording] = []
    in_bids = cache(lambda folder: {one.name: one for one in recordings_in_folder(folder)})
    for index, item in enumerate(items):
        if isinstance(item, mne.io.BaseRaw):
            found.append(_of_raw(item, f"Raw {index}"))
        elif hasattr(item, "entities"):
            found += _of_bids_path(item)
        elif not isinstance(item, str | os.PathLike):
            raise TypeError(
                f"data must be BIDS roots, BIDSPaths, folders, files or Raws, got "
                f"{type(item).__name__}. Epochs go to embed() and to the estimators."
            )
        elif (path := Path(item).expanduser()).is_dir() and path.suffix.lower() not in FOLDERS:
            found += _of_folder(path.resolve())
        elif os.path.lexists(path):
            path = path.absolute().parent.resolve() / path.name  # the file itself may be a link
            found.append(in_bids(path.parent).get(str(path)) or _of_file(path, None))
        else:
            raise FileNotFoundError(f"There is no {str(path)!r}. Pass a recording or a folder.")
    return list({one.name: one for one in found}.values())


def subject_in(info: mne.Info) -> str:
    """Return the label of the subject that a description names, or ""."""
    about = info["subject_info"] or {}
    label = about.get("his_id") or about.get("id")
    return "" if label in (None, "X") else str(label)  # X is EDF's blank


def _of_raw(raw: mne.io.BaseRaw, name: str) -> Recording:
    label = subject_in(raw.info)
    return Recording(name, raw, entities={"subject": label} if label else {})


def _of_bids_path(bids_path: Any) -> list[Recording]:
    """Return the recordings with the path's entities, of which it may give only some."""
    wanted = {k: plain_label(v) for k, v in bids_path.entities.items() if v and k in ENTITIES}
    root = Path(bids_path.root or "").expanduser().resolve()
    found = recordings_in_root(root, f"sub-{bids_path.subject or '*'}") if bids_path.root else []
    found = [r for r in found if all(plain_label(r.entities.get(k)) == wanted[k] for k in wanted)]
    if not found:
        raise FileNotFoundError(f"No EEG recording in {bids_path.root} fits the BIDSPath {wanted}.")
    return found


def _of_folder(root: Path) -> list[Recording]:
    if not (found := list(_walk(root, root))):
        raise FileNotFoundError(
            f"{root} holds no EEG recording. Pass a BIDS root, or a folder with files that end "
            f"in {', '.join(EXTENSIONS)}; or name other files one by one."
        )
    return found


def _walk(folder: Path, root: Path) -> Iterator[Recording]:
    """Yield the recordings in a folder and below it; a BIDS root there is read as one."""
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    found = recordings_in_root(folder)
    if found and (loose := [path.name for path in paths if path.name.lower().endswith(EXTENSIONS)]):
        warn(
            f"{folder} is read as a BIDS root, so {listing(loose)} will be left out. To include "
            "such files, pass their paths as well."
        )
    found = found or recordings_in_folder(folder)
    if found or (folder / "dataset_description.json").exists():
        yield from found
        return
    own = [_of_file(path, root) for path in paths if path.name.lower().endswith(EXTENSIONS)]
    parts = {name for one in own for name in one.companions}
    yield from (r for r in own if r.path.name not in parts and not _OTHER_FILES.search(r.path.name))
    for path in paths:
        is_loop = path.is_symlink() and folder.resolve().is_relative_to(path.resolve())
        if (
            path.is_dir()
            and path.suffix.lower() not in FOLDERS
            and path.name != "derivatives"
            and not is_loop
        ):
            yield from _walk(path, root)


def _of_file(path: Path, root: Path | None) -> Recording:
    """Return a file that has no sidecars, with the files that may be parts of it."""
    ends = (".vmrk", ".eeg", ".fdt", ".VMRK", ".EEG", ".FDT")
    names = [path.stem + end for end in ends if end.lower() != path.suffix.lower()]
    names = [name for name in names if path.with_name(name).exists()]
    names += [f"{path.name}/{inner.name}" for inner in path.glob("*")]
    if path.suffix == ".fif" and path.with_stem(f"{path.stem}-1").exists():  # it may be split
        with suppress(ValueError, OSError):  # which is reported when it is read
            names += [part.name for part in mne.io.Raw(path, verbose="error").filenames[1:]]
    return Recording(str(path), root=root, companions=tuple(names))
