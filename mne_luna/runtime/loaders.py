"""Loading training batches in other processes, so that a GPU does not wait for Python."""

import shutil
import signal
import sys
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from ..utils.helpers import own_cores

MAX_PROCESSES = 12
LEAST_WINDOWS = 64  # in a step; fewer are loaded sooner than processes pass them on
SHARED_BYTES = 2**21  # for each window under way; containers often have too little shared memory


def count_loaders(n_windows: int) -> int:
    """Return how many processes should load steps of so many windows; 0 if none."""
    if sys.platform != "linux" or n_windows < LEAST_WINDOWS:  # elsewhere, forking is not safe
        return 0
    room = shutil.disk_usage("/dev/shm").free // (2 * n_windows * SHARED_BYTES)
    return min(MAX_PROCESSES, own_cores() - 1, room)


def in_processes(load: Callable[[int], Any], steps: range, n_processes: int) -> Generator:
    """Yield each step's tensors in order, loaded ahead by forks of this process."""
    loader = DataLoader(
        _Steps(load),
        batch_size=None,
        sampler=steps,
        num_workers=n_processes,
        collate_fn=lambda tensors: tensors,
        pin_memory=torch.cuda.is_initialized(),
        worker_init_fn=_outlast_signals,
        multiprocessing_context="fork",
        generator=torch.Generator(),  # or it would draw from the caller's
    )
    loaded: Any = iter(loader)
    try:
        yield from loaded
    finally:
        loaded.__del__()  # a traceback would keep the processes, and Python would wait for them


@dataclass
class _Steps(Dataset):
    load: Callable[[int], Any]

    def __getitem__(self, step: int) -> Any:
        return self.load(step)


def _outlast_signals(_: int) -> None:
    """Keep loading while the run saves: terminals and clusters signal all of a job's processes."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
