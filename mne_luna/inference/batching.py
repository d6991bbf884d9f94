"""Streaming a recording's windows through a function of the model."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing

import numpy as np
import torch
from mne.utils import logger

from ..inputs.windows import Batch, Windows, nothing_usable, why_skipped
from ..model.cpu import map_on_cores
from ..model.passes import windows_per_pass, windows_per_worker
from ..utils.logs import progress_bar
from .devices import autocast

# Blocks being prepared at once; each may take a few hundred MB.
MAX_BLOCKS_AHEAD = 4


def run_on_windows(
    function: Callable[[torch.Tensor], torch.Tensor],
    windows: Windows,
    *,
    device: torch.device,
    precision: str,
    batch_size: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the usable windows, and ``function`` of their signals."""
    size = batch_size or _batch_size(windows, device)
    broken: dict[str, None] = {}

    def noting_damage(batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            broken.update(dict.fromkeys(batch.broken_channels))
            yield batch

    def run(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        with torch.inference_mode(), autocast(device, precision):
            result = function(torch.from_numpy(batch.signals).to(device))
        return batch.rows, result.float().cpu().numpy()

    rows, results, n_done = np.empty(len(windows), int), None, 0
    bar = progress_bar(len(windows), "Embedding", "windows") if len(windows) > size else None
    with ExitStack() as stack:
        stack.callback(windows.close)
        ahead = min(torch.get_num_threads(), MAX_BLOCKS_AHEAD)
        prepared = map_on_cores(windows.prepare, windows.blocks, ahead=ahead)
        batches = _rebatch(noting_damage(stack.enter_context(closing(prepared))), size)
        done = map_on_cores(run, batches) if device.type == "cpu" else (run(b) for b in batches)
        for some, result in stack.enter_context(closing(done)):
            if results is None:
                results = np.empty((len(windows), *result.shape[1:]), np.float32)
            place = slice(n_done, n_done + len(some))
            rows[place], results[place], n_done = some, result, place.stop
            if bar is not None:
                bar.update(int(some[-1]) + 1)

    if results is None:
        raise ValueError(nothing_usable(broken))
    if n_lost := windows.n_planned - n_done:
        logger.info(f"Skipped {n_lost} windows that {why_skipped(broken)}")
    return rows[:n_done], results[:n_done]


def _batch_size(windows: Windows, device: torch.device) -> int:
    if device.type == "cuda":
        return windows_per_pass(windows.n_channels, windows.n_samples, device)
    return windows_per_worker(windows.n_planned, windows.n_channels, windows.n_samples)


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
