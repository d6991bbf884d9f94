"""Working ahead in threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    pool: Executor,
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int,
    stop: Event | None = None,
) -> Generator[Result, None, None]:
    """Map lazily and in order, with at most ``ahead`` items in flight.

    However it ends, it sets ``stop`` and waits for the calls under way.
    """
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if stop is not None:
            stop.set()
        wait([future for future in pending if not future.cancel()])


def prefetched(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_threads: int,
    stop: Event | None = None,
) -> Generator[Result, None, None]:
    """Map in threads of its own while the caller works on earlier results."""
    with ThreadPoolExecutor(n_threads) as pool:
        yield from map_ahead(pool, function, items, 2 * n_threads, stop)
