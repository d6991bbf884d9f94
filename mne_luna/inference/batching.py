"""Streaming windows through a function of the model."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from threading import Event, Lock

import numpy as np
import torch
from mne.utils import logger

from ..inputs.windows import Batch, NoWindowError, Windows, nothing_usable, why_skipped
from ..model.cpu import map_on_cores
from ..model.passes import windows_per_pass, windows_per_worker
from ..utils.logs import progress_bar
from ..utils.threads import Item, prefetched
from .devices import autocast

# Blocks being prepared at once; each may take a few hundred MB. A GPU needs more to be kept busy.
MAX_BLOCKS_AHEAD = {"cpu": 4, "cuda": 16}
GPU_LOADERS = 3

_one_pass_on_the_gpu = Lock()  # several recordings may be under way, each in its thread


def run_on_windows(
    function: Callable[[torch.Tensor], torch.Tensor],
    windows: Windows,
    *,
    device: torch.device,
    precision: str,
    batch_size: int | None = None,
    stop: Event | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of a recording's usable windows, and ``function`` of their signals.

    A caller in another thread passes ``stop``, by which it can end the work; there is then no bar.
    """
    shape = windows.n_planned, windows.n_channels, windows.n_samples
    size = batch_size or batch_size_for(*shape, device)
    broken: dict[str, None] = {}

    def noting_damage(batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if stop is not None and stop.is_set():
                raise KeyboardInterrupt
            broken.update(dict.fromkeys(batch.broken_channels))
            yield batch

    rows, results, n_done = np.empty(len(windows), int), None, 0
    is_long = stop is None and len(windows) > size
    bar = progress_bar(len(windows), "Running the model", "windows") if is_long else None
    with ExitStack() as stack:
        batches = _rebatch(
            noting_damage(stack.enter_context(closing(prepare(windows, device)))), size
        )
        done = map_batches(function, batches, lambda b: (b.rows, b.signals), device, precision)
        for some, result in stack.enter_context(closing(done)):
            if results is None:
                results = np.empty((len(windows), *result.shape[1:]), np.float32)
            place = slice(n_done, n_done + len(some))
            rows[place], results[place], n_done = some, result, place.stop
            if bar is not None:
                bar.update(int(some[-1]) + 1)

    if results is None:
        raise NoWindowError(nothing_usable(broken))
    if n_lost := windows.n_planned - n_done:
        logger.info(f"Skipped {n_lost} windows that {why_skipped(broken)}")
    return rows[:n_done], results[:n_done]


def prepare(windows: Windows, device: torch.device) -> Generator[Batch, None, None]:
    """Yield a recording's blocks, prepared on all cores."""
    ahead = min(torch.get_num_threads(), MAX_BLOCKS_AHEAD[device.type])
    with closing(windows):
        yield from map_on_cores(windows.prepare, windows.blocks, ahead=ahead)


def map_batches(
    function: Callable[..., torch.Tensor],
    items: Iterable[Item],
    load: Callable[[Item], tuple[np.ndarray, ...]],
    device: torch.device,
    precision: str,
) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
    """Yield the first array that ``load`` gives for each item, and ``function`` of the others."""

    def stage(item: Item) -> tuple[np.ndarray, list[torch.Tensor]]:
        rows, *arrays = load(item)
        tensors = map(torch.from_numpy, arrays)
        return rows, [x.pin_memory() if device.type == "cuda" else x for x in tensors]

    def run(rows: np.ndarray, tensors: list[torch.Tensor]) -> tuple[np.ndarray, torch.Tensor]:
        with torch.inference_mode(), autocast(device, precision):
            return rows, function(*(x.to(device, non_blocking=True) for x in tensors)).float()

    if device.type == "cpu":
        with closing(map_on_cores(lambda item: run(*stage(item)), items)) as done:
            yield from ((rows, result.numpy()) for rows, result in done)
        return
    # A result is waited for only once the next batch is queued, so that the GPU is never idle.
    queued: deque[tuple[np.ndarray, torch.Tensor, torch.cuda.Event]] = deque()

    def oldest() -> tuple[np.ndarray, np.ndarray]:
        rows, result, copied = queued.popleft()
        copied.synchronize()
        return rows, result.numpy().copy()  # which frees the pinned memory

    with closing(prefetched(stage, items, GPU_LOADERS)) as staged:
        for batch in staged:
            with _one_pass_on_the_gpu:
                rows, result = run(*batch)
            result = result.to("cpu", non_blocking=True)
            queued.append((rows, result, torch.cuda.current_stream(device).record_event()))
            if len(queued) > 1:
                yield oldest()
    while queued:
        yield oldest()


def batch_size_for(n_windows: int, n_channels: int, n_samples: int, device: torch.device) -> int:
    """Return how many windows to give the model at once."""
    if device.type == "cuda":
        return windows_per_pass(n_channels, n_samples, device)
    return windows_per_worker(n_windows, n_channels, n_samples)


def _rebatch(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Regroup windows into batches of ``size``, and a last one of what remains."""
    held: list[Batch] = []
    n_held = 0
    for batch in batches:
        start = 0
        while start < len(batch.rows):
            some = slice(start, start + size - n_held)
            held.append(Batch(batch.rows[some], batch.signals[some], batch.scales[some]))
            start, n_held = some.stop, n_held + len(held[-1].rows)
            if n_held == size:
                yield Batch.joined(held)
                held, n_held = [], 0
    if held:
        yield Batch.joined(held)
