"""Writing files so that readers see all of one or none of it."""

import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(fname: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch path that becomes ``fname`` if the block succeeds."""
    target = Path(fname).expanduser()
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Give the name of a file.")
    if target.exists() and not overwrite:
        raise FileExistsError(f"{target} exists. Pass overwrite=True to replace it.")
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {target.name}: create the folder {target.parent} first."
        )
    scratch = target.with_name(f".{target.name[:50]}.{uuid.uuid4().hex[:12]}.partial")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def remove_leftovers(target: Path) -> None:
    """Delete what killed writers of a file left; the caller must be its only writer."""
    for scratch in target.parent.glob(f".{glob.escape(target.name[:50])}.*.partial"):
        scratch.unlink()


def find_derived(folder: Path, suffix: str) -> list[Path]:
    """Return the files that a BIDS-style folder has for its recordings, not for nested ones."""
    places = ("", "sub-*/eeg/", "sub-*/ses-*/eeg/")
    return sorted(path for place in places for path in folder.glob(f"{place}[!.]*{suffix}"))


def file_stamp(path: PathLike) -> list[int] | None:
    """Return what changes when a file does, or None if it cannot be reached."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def check_format_version(fname: PathLike, found: object, current: int) -> None:
    """Refuse a file in a format that this release does not know."""
    if found != current:
        raise ValueError(
            f"{fname} has format version {found!r}, but this mne-luna reads version "
            f"{current}. Upgrade mne-luna to open it."
        )
