"""Looking at many recordings, in parallel, without letting one of them end the job."""

import errno
import os
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import joblib
import mne

from ..inputs.channels import Channels
from ..model.config import SFREQ
from ..utils.checks import check_count
from ..utils.logs import progress_bar
from .sources import Source

Result = TypeVar("Result")

# Less work than this is done before worker processes would have started.
PARALLEL_FILES = 100
PARALLEL_BYTES = 2**28

_COMPUTING = ("torch", "mne_luna.model", "mne_luna.inference")


class UnusableError(Exception):
    """A recording has to be skipped, for the reason in the message."""


@dataclass(frozen=True)
class Survey:
    """What a recording's header promises."""

    channels: Channels
    sfreq: float
    n_windows: int
    n_samples: int
    notes: list[str]

    @property
    def hours(self) -> float:
        """The length of the windows together."""
        return self.n_windows * self.n_samples / SFREQ / 3600


@contextmanager
def reading_faults() -> Iterator[list[warnings.WarningMessage]]:
    """Collect a reader's warnings, and turn whatever it raises into a reason to skip."""
    with warnings.catch_warnings(record=True) as caught, mne.use_log_level("warning"):
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", RuntimeWarning)
        with skipping_faults():
            yield caught


@contextmanager
def skipping_faults() -> Iterator[None]:
    """Do only the latter, which is safe in any thread."""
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


def notes_from(caught: Sequence[warnings.WarningMessage]) -> list[str]:
    """Return the distinct warnings, each as one line."""
    return list(dict.fromkeys(" ".join(str(warning.message).split()) for warning in caught))


def survey(source: Source) -> Survey:
    """Plan a recording's windows, and try its last samples, which a cut file lacks."""
    with reading_faults() as caught:
        raw, channels, windows = source.open()
        windows.close()
        notes = notes_from(caught)
        raw.get_data(windows.picks, start=max(0, raw.n_times - round(windows.sfreq)))
    return Survey(channels, windows.sfreq, windows.n_planned, windows.n_samples, notes)


def map_sources(
    function: Callable[[Source], Result],
    sources: Sequence[Source],
    *,
    n_jobs: int | None,
    message: str,
) -> Iterator[Result | UnusableError]:
    """Yield each source's result, or why it has none, in order."""
    if n_jobs is not None and n_jobs != -1:
        check_count("n_jobs", n_jobs)
    if not sources:
        return
    if not all(source.file for source in sources):
        n_jobs = 1  # a worker would need a copy of the Raw
    elif n_jobs is None:
        small = len(sources) < PARALLEL_FILES and sum(map(_size, sources)) < PARALLEL_BYTES
        share = joblib.cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        n_jobs = 1 if small else max(1, min(share, len(sources), 16))
    parallel = joblib.Parallel(n_jobs, return_as="generator")
    bar = progress_bar(len(sources), message, "recordings")
    for result in parallel(joblib.delayed(_attempt)(function, s) for s in sources):
        bar.update_with_increment_value(1)
        yield result


def _attempt(function: Callable[[Source], Result], source: Source) -> Result | UnusableError:
    try:
        return function(source)
    except UnusableError as error:
        return UnusableError(str(error))  # without the traceback, which holds the data


def _size(source: Source) -> int:
    paths = source.file.parts if source.file else []
    return sum(path.stat().st_size for path in paths if path.exists())
