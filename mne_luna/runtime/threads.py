"""The runner's threads."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from functools import cache
from threading import Barrier, Thread
from typing import Any

import torch

Work = Callable[[Any], Any]

if hasattr(os, "register_at_fork"):  # OpenMP would wait for ever for threads that a fork lacks
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def map_ahead(pool: Executor, work: Work, items: Iterable, ahead: int, stop: Any) -> Generator:
    """Map lazily and in order, with at most ``ahead`` items in flight.

    However it ends, it sets the event ``stop``, if any, and waits for the calls under way.
    """
    pending: deque[Future] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if stop is not None:
            stop.set()
        wait([future for future in pending if not future.cancel()])


def at_once[T](aside: Callable[[], T], here: Callable[[], T]) -> tuple[T, T]:
    """Call the first in a new thread; an executor would refuse once the main thread has ended."""
    future = Future[T]()

    def work() -> None:
        try:
            future.set_result(aside())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=work).start()
    own = here()
    return future.result(), own


@cache
def core_workers(n_workers: int, pid: int) -> ThreadPoolExecutor:
    """Start single-threaded workers; ``pid`` is in the key as threads do not survive a fork."""
    ready = Barrier(n_workers)

    def use_one_thread(_: int) -> None:
        torch.get_num_threads()  # a thread's first call resets it to torch's default
        torch.set_num_threads(1)
        ready.wait()

    pool = ThreadPoolExecutor(n_workers, thread_name_prefix="mne-luna")
    list(pool.map(use_one_thread, range(n_workers)))
    torch.set_num_threads(n_workers)  # the workers also changed that default
    return pool
