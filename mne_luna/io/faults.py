"""Telling the faults of a recording, which cost only that one, from ours and the machine's."""

import errno
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from ..utils.logs import holding_log_level

_READING = ("mne.io.", "mne._fiff.", "mne.epochs", "mne.evoked", "mne.annotations")
_READING_HERE = ("mne_luna.io.readers", "mne_luna.windows.edf_header")
_COMPUTING = ("torch", "mne_luna.model", "mne_luna.runtime")


class UnusableError(Exception):
    """A recording has to be skipped, for the reason in the message."""


@contextmanager
def skipping_faults() -> Iterator[None]:
    """Turn a failed read, or a refusal of the data, into a reason to skip the recording."""
    try:
        yield
    except Exception as error:
        if (reason := _reason(error)) is None:
            raise
        raise UnusableError(" ".join(reason.split())) from None


@contextmanager
def reading_faults() -> Iterator[list[str]]:
    """Do the same, and fill a list with the distinct warnings by the end of the block."""
    notes: list[str] = []
    with holding_log_level("warning"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", RuntimeWarning)
        with skipping_faults():
            yield notes
    notes += dict.fromkeys(" ".join(str(warning.message).split()) for warning in caught)


def _reason(error: Exception) -> str | None:
    """Return what is wrong with the recording; None for a bug, or a fault of the machine."""
    frames = traceback.walk_tb(error.__traceback__)
    modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
    line = traceback.extract_tb(error.__traceback__)[-1].line or ""
    is_refusal = isinstance(error, ValueError) and line.startswith("raise")
    if modules[-1].startswith(_COMPUTING) and not (is_refusal and "torch" not in modules[-1]):
        return None
    if isinstance(error, MemoryError):
        return "There was not enough memory for it."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return None
    is_ours = modules[-1].startswith("mne_luna")
    if isinstance(error, FileNotFoundError | PermissionError) or (is_refusal and is_ours):
        return str(error)
    if any(module.startswith(_READING + _READING_HERE) for module in modules):
        needs_package = isinstance(error, ImportError) or "install" in str(error)
        return (
            str(error) if needs_package else f"Unreadable, perhaps damaged or cut short: {error!r}"
        )
    return str(error) if is_refusal or isinstance(error, OSError) else None
