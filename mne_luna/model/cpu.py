"""Getting the most out of the processor: its best kernels, and one worker per core."""

import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, islice

import torch

from ..utils.threads import Item, Result, map_ahead


@cache
def prefers_onednn() -> bool:
    """Whether oneDNN multiplies float32 matrices faster than torch's default, MKL.

    MKL leaves AVX-512 unused on AMD processors.
    """
    features = torch.cpu.get_capabilities()
    return (
        torch.backends.mkldnn.is_available()
        and bool(features.get("avx512_f"))
        and "AMD" in features.get("cpu_name", "")
    )


@cache
def has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself; emulation is slow."""
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


@cache
def keep_freed_memory() -> None:
    """Free a block so large that glibc reuses smaller ones from then on.

    Otherwise it returns them to the system, and each costs its page faults again.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def map_on_cores(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    ahead: int = 0,
    stop: threading.Event | None = None,
) -> Generator[Result, None, None]:
    """Map lazily and in order, on as many single-threaded workers as torch has threads.

    A worker per core keeps its data in that core's cache and never waits for the others
    between operators. At most ``ahead`` items are in flight (two per worker by default).
    """
    keep_freed_memory()
    n_workers = torch.get_num_threads()
    items = iter(items)
    first = list(islice(items, 2))
    alone, items = n_workers == 1 or len(first) < 2, chain(first, items)
    del first
    if alone:
        yield from map(function, items)
    else:
        pool = _pool(n_workers, os.getpid())
        yield from map_ahead(pool, function, items, ahead or 2 * n_workers, stop)


@cache
def _pool(n_workers: int, pid: int) -> ThreadPoolExecutor:
    """Start the workers; ``pid`` is in the key because threads do not survive a fork."""
    ready = threading.Barrier(n_workers)

    def use_one_thread(_: int) -> None:
        torch.get_num_threads()  # a thread's first call resets it to torch's default
        torch.set_num_threads(1)
        ready.wait()

    pool = ThreadPoolExecutor(n_workers, thread_name_prefix="mne-luna")
    list(pool.map(use_one_thread, range(n_workers)))
    torch.set_num_threads(n_workers)  # the workers also changed that default
    return pool
