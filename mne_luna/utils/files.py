"""Writing files so that readers see all of one or none of it."""

import glob
import json
import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

PathLike = str | os.PathLike[str]

# How the names of a folder's results begin; those of a folder inside it are not among them.
RESULT_PLACES = "[!.]*", "sub-*/eeg/[!.]*", "sub-*/ses-*/eeg/[!.]*"


def check_can_write(target: Path, *, overwrite: bool) -> None:
    """Refuse a file that exists, or that has no folder."""
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Give the name of a file.")
    if target.exists() and not overwrite:
        raise FileExistsError(f"{target} exists. Pass overwrite=True to replace it.")
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {target.name}: create the folder {target.parent} first."
        )


@contextmanager
def atomic_write(fname: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch path that becomes ``fname`` if the block succeeds."""
    check_can_write(target := Path(fname).expanduser(), overwrite=overwrite)
    scratch = target.with_name(f"{_scratch_prefix(target)}.{uuid.uuid4().hex[:12]}.partial")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def remove_leftovers(target: Path) -> None:
    """Delete what killed writers of a file left; the caller must be its only writer."""
    for scratch in target.parent.glob(f"{glob.escape(_scratch_prefix(target))}.*.partial"):
        scratch.unlink()


def write_json(path: Path, content: object) -> None:
    """Write an indented JSON file."""
    with atomic_write(path, overwrite=True) as scratch:
        scratch.write_text(json.dumps(as_json(content), indent=1) + "\n")


def read_sidecar(result: Path) -> dict[str, Any]:
    """Return what is noted of a result; nothing, if there is none."""
    with suppress(OSError, ValueError):
        return json.loads(result.with_suffix(".json").read_bytes())
    return {}


def as_json(content: Any) -> Any:
    """Return values as they read back from JSON, with arrays and tuples as lists."""
    return json.loads(json.dumps(content, default=lambda x: np.asarray(x).tolist()))


def file_stamp(path: PathLike) -> list[int] | None:
    """Return what changes when a file does, or None if it cannot be reached."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def checksum(path: Path) -> int:
    """Return a file's CRC-32, by which to notice damage."""
    value = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            value = zlib.crc32(block, value)
    return value


def check_format_version(fname: PathLike, found: object, newest: int) -> None:
    """Refuse a file in a format that is newer than this release."""
    if found not in range(1, newest + 1):
        raise ValueError(
            f"{fname} has format version {found!r}, but this mne-luna reads up to version "
            f"{newest}. Upgrade mne-luna to open it."
        )


def _scratch_prefix(target: Path) -> str:
    """Return a start for scratch names that is short enough, and that only this file has."""
    name = target.name
    return f".{name}" if len(name) <= 50 else f".{name[:42]}{zlib.crc32(os.fsencode(name)):08x}"
