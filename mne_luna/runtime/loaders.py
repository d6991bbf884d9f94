"""Loading training batches in other processes, so that a GPU does not wait for Python."""

import multiprocessing
import os
import shutil
import signal
import sys
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from ..utils.helpers import own_cores

MAX_PROCESSES = 12
LEAST_WINDOWS = 64  # in a step; fewer are loaded sooner than processes pass them on
SHARED_MEMORY = Path("/dev/shm")  # through which they do; containers often have too little
STEPS_UNDER_WAY = 3  # for each process


def count_loaders(n_windows: int, window_bytes: int) -> int:
    """Return how many processes should load steps of so many windows; 0 if none."""
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if not (can_fork and SHARED_MEMORY.is_dir() and n_windows >= LEAST_WINDOWS):
        return 0
    room = shutil.disk_usage(SHARED_MEMORY).free // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(MAX_PROCESSES, own_cores() - 1, room // (STEPS_UNDER_WAY * n_windows * window_bytes))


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
        for process in loaded._workers:
            process.kill()  # any that is stuck, since they ignore the gentler signal
            process.join()


@dataclass
class _Steps(Dataset):
    load: Callable[[int], Any]

    def __getitem__(self, step: int) -> Any:
        return self.load(step)


def _outlast_signals(_: int) -> None:
    """Keep loading while the run saves: terminals and clusters signal all of a job's processes."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
