"""Telling the faults of a recording, which cost only that one, from those of the machine."""

import errno
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import mne

_COMPUTING = ("torch", "mne_luna.model", "mne_luna.runtime")


class UnusableError(Exception):
    """A recording has to be skipped, for the reason in the message."""


@contextmanager
def skipping_faults() -> Iterator[None]:
    """Turn whatever reading a recording raises into a reason to skip it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # the machine's fault, not the recording's
        module = [*traceback.walk_tb(error.__traceback__)][-1][0].f_globals.get("__name__", "")
        if isinstance(error, MemoryError | RuntimeError) and module.startswith(_COMPUTING):
            raise  # likewise, as when a GPU runs out of memory
        # Our own messages give the remedy; a reader's seldom say that the file is at fault.
        ours = module.startswith("mne_luna") and isinstance(error, ValueError | OSError)
        text = str(error) if ours else f"Unreadable, perhaps damaged or cut short: {error!r}"
        text = "There was not enough memory for it." if isinstance(error, MemoryError) else text
        raise UnusableError(" ".join(text.split())) from None


@contextmanager
def reading_faults() -> Iterator[list[str]]:
    """Do the same, and fill a list with the distinct warnings by the end of the block."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught, mne.use_log_level("warning"):
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", RuntimeWarning)
        with skipping_faults():
            yield notes
    notes += dict.fromkeys(" ".join(str(warning.message).split()) for warning in caught)
