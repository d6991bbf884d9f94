"""The one runner: a network on a device, and the threads that keep it busy."""

import copy
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from threading import Event, Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..model.checkpoint import weights_digest
from ..model.heads import pool_latent
from ..model.layers import linear_kernel
from ..model.luna import Encoding, Luna
from ..model.pooling import Pool, segment_edges
from ..utils.checks import check_count
from ..utils.files import PathLike
from ..utils.helpers import own_cores, setting
from ..utils.logs import progress_bar
from ..windows import Windows
from ..windows.batch import Batch, rebatch
from . import devices
from .engine import VARIABLE, Engine
from .kernels import KERNELS, best_cpu_kernel
from .networks import shared_model
from .passes import inference_batch_size, windows_per_pass
from .ranks import Ranks
from .threads import Work, at_once, core_workers, map_ahead

# Blocks being prepared at once; each may take a few hundred MB. A GPU needs more to be kept busy.
MAX_BLOCKS_AHEAD = {"cpu": 4, "cuda": 16, "mps": 8}
GPU_LOADERS = 3
# All but cuDNN's, which builds a plan for each new shape
GPU_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# Recordings under way at once, so that one is read or written while another is computed.
RECORDINGS_AHEAD = {"cpu": 2, "cuda": 4, "mps": 2}
# With so many, each core takes whole recordings, whose few windows are then not split further.
MANY_PER_CORE = 8

_one_pass_on_the_gpu = Lock()  # several recordings may be under way, each in its thread

Function = Callable[[Batch], Tensor]  # of a batch of tensors on the runner's device


class Runner:
    """Runs functions of a network on batches. The options are those of ``embed``.

    The network is loaded on first use, so that mistakes are found before any download.
    """

    def __init__(
        self,
        model: PathLike | Luna,
        device: str | torch.device = "auto",
        precision: str = "float32",
        ranks: Ranks | None = None,
        *,
        batch_size: int | None = None,
        kernel: str | None = None,
    ) -> None:
        check_count("batch_size", batch_size, optional=True)
        self.model, self.ranks, self.batch_size = model, ranks or Ranks(), batch_size
        own_gpu = self.ranks.local_rank if self.ranks.size > 1 else None
        device = "cpu" if (device, precision) == ("auto", "int8") else device
        self.device = devices.choose_device(device, gpu=own_gpu)
        self.precision = devices.choose_precision(precision, self.device)
        self.on_gpu, self._has_streams = self.device.type != "cpu", self.device.type == "cuda"
        self.kernel = kernel or ("torch" if self.on_gpu else best_cpu_kernel())
        name = "torch" if self.on_gpu else os.environ.get(VARIABLE) or "auto"
        self._engine = Engine(name, self.precision)
        self._stop: Event | None = None  # with several recordings: set once nobody waits any more
        devices.keep_freed_memory()

    def of(self, model: PathLike | Luna) -> "Runner":
        """Return a runner like this one for another network."""
        return Runner(model, self.device, self.precision, self.ranks, kernel=self.kernel)

    @cached_property
    def network(self) -> Luna:
        """The network in eval mode on the device. A user's own is left as it was."""
        model = self.model
        if not isinstance(model, Luna):
            return shared_model(model, self.device)[0]
        if model.mask_token.device != self.device or any(m.training for m in model.modules()):
            return copy.deepcopy(model).to(self.device).eval()
        return model

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the model's file, or of a loaded model's tensors."""
        if isinstance(self.model, Luna):
            return weights_digest(self.model)
        return shared_model(self.model, self.device)[1]

    def describe(self) -> dict[str, str]:
        """Return where and how it computes, as files store that."""
        return {"device": self.device.type, "precision": self.precision}

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Compute at our precision and with our kernel, in the current thread."""
        kind = "cuda" if self._has_streams else "cpu"
        autocast = torch.autocast(kind, torch.bfloat16, self.precision == "bfloat16")
        attention = sdpa_kernel(GPU_ATTENTION) if self._has_streams else nullcontext()
        with autocast, attention, setting(linear_kernel, KERNELS[self.kernel]):
            yield

    @property
    def encoder(self) -> Luna:
        """The network to infer with, in which graphs stand in for the heavy parts if that pays."""
        return self._engine.network or self.network

    @property
    def engine(self) -> str:
        """What the heavy parts run in by now."""
        return self._engine.name

    def check_engine(self) -> None:
        """Start an engine that was asked for, so that its faults are not taken for the data's."""
        self.expect(0, 1, 1)

    def expect(self, n_windows: int, n_channels: int, n_samples: int) -> None:
        """Say how much is about to be encoded."""
        self._engine.expect(self.network, (n_windows, n_channels, n_samples))

    def settle(self, n_channels: int, n_samples: int) -> None:
        """Choose the engine for an endless job now, so that it does not start halfway."""
        self._engine.settle(self.network, n_channels, n_samples)

    def side_by_side[T](self, of_network: Callable[[], T], other: Callable[[], T]) -> tuple[T, T]:
        """Call both. In a stream the network's graph frees Python, so it gets a second thread."""
        if not self._engine.window:
            return of_network(), other()
        return at_once(torch.inference_mode()(self.computing()(of_network)), other)

    def encode(self, batch: Batch) -> Encoding:
        """Run the encoder, reading the channels of a few windows at a time to stay in the cache."""
        network, signals, whole = self.encoder, batch.signals, self._engine.window
        if whole and signals.shape == whole.shape:
            return whole(signals, batch.positions, batch.scales)
        location, overview = network.survey(signals, batch.positions, None, batch.scales)
        size = windows_per_pass(signals.shape, network.config, self.device)
        pieces = signals.split(size), location.expand(len(signals), -1, -1).split(size)
        summaries, attention = map(torch.cat, zip(*map(network.summarise, *pieces), strict=True))
        return Encoding(network.relate(summaries, overview), attention, location)

    def pooled(self, edges: np.ndarray) -> Function:
        """Return the function that gives the means of the latent between these patches."""
        return lambda batch: pool_latent(self.encode(batch).latent, edges)

    def embedded(self, pool: Pool, n_patches: int) -> Function:
        """Return the function that gives the rows of ``embed``, in the shape that they have."""
        pooled = self.pooled(segment_edges(pool, n_patches))
        return pooled if pool else lambda batch: self.encode(batch).latent

    def logits(self) -> Function:
        """Return the function that gives the outputs of a network with heads."""
        network = self.network
        head = network.readout if network.readout and network.has_silent_classifier() else None
        return lambda batch: (head or network.logits)(self.encode(batch).latent)

    def run(self, function: Function, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of a recording's usable windows, and the function's row for each."""
        shape = windows.n_planned, len(windows.channels), windows.n_samples
        size = self.batch_size or inference_batch_size(shape, self.network.config, self.device)
        self.expect(*shape)
        is_long = self._stop is None and len(windows) > size
        bar = progress_bar(len(windows), "Running the model", "windows") if is_long else None
        rows, results, n_done = np.empty(len(windows), int), np.empty(0), 0
        with (
            closing(self.prepare(windows)) as batches,
            closing(self.map(function, rebatch(batches, size), lambda batch: batch)) as done,
        ):
            for some, result in done:
                if self._stop is not None and self._stop.is_set():
                    raise KeyboardInterrupt
                if not n_done:
                    results = np.empty((len(windows), *result.shape[1:]), np.float32)
                place = slice(n_done, n_done + len(some))
                rows[place], results[place], n_done = some, result, place.stop
                if bar is not None:
                    bar.update(int(some[-1]) + 1)
        return rows[:n_done], results[:n_done]

    def prepare(self, windows: Windows) -> Generator[Batch, None, None]:
        """Yield a recording's blocks, prepared on all cores."""
        if self._has_streams:  # the transforms are most of filtering, and the card would wait
            windows.transform = partial(devices.through_spectrum_on, self.device)
        most, n_threads = MAX_BLOCKS_AHEAD[self.device.type], torch.get_num_threads()
        if "LOCAL_WORLD_SIZE" in os.environ and (n_cores := own_cores()) > n_threads:
            # torchrun leaves torch one thread, but the rank's other cores can filter.
            return windows.batches(partial(self.ahead, n_threads=min(n_cores, most // 2)))
        return windows.batches(partial(self.on_cores, ahead=min(n_threads, most)))

    def map(
        self, function: Function, items: Iterable, load: Callable[[Any], Batch]
    ) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
        """Load a batch for each item, and yield its ``rows`` with the function's result."""
        _ = self.network  # loaded once, not by each thread

        def stage(item: Any) -> Batch:
            batch = load(item)
            if (batch.positions == batch.positions[:1]).all():  # then one location serves all
                batch = replace(batch, positions=batch.positions[:1])
            return self.stage(batch)

        def compute(batch: Batch) -> tuple[np.ndarray, Tensor]:
            with torch.inference_mode(), self.computing():
                return batch.rows, function(self.move(batch)).float()

        if not self.on_gpu:
            with closing(self.on_cores(lambda item: compute(stage(item)), items)) as done:
                yield from ((rows, result.numpy()) for rows, result in done)
            return
        # A result is waited for only once the next batch is queued, so that the GPU is never idle.
        queued: deque[tuple[np.ndarray, Tensor, torch.cuda.Event]] = deque()

        def oldest() -> tuple[np.ndarray, np.ndarray]:
            rows, result, copied = queued.popleft()
            copied.synchronize()
            return rows, result.numpy().copy()  # which frees the pinned memory

        with closing(self.ahead(stage, items, GPU_LOADERS)) as staged:
            for batch in staged:
                with _one_pass_on_the_gpu:
                    rows, result = compute(batch)
                    result = result.to("cpu", non_blocking=self._has_streams)
                if not self._has_streams:
                    yield rows, result.numpy()
                    continue
                queued.append((rows, result, torch.cuda.current_stream(self.device).record_event()))
                if len(queued) > 1:
                    yield oldest()
        while queued:
            yield oldest()

    def stage(self, batch: Batch) -> Batch:
        """Turn a batch into tensors that are ready to be moved; in any thread."""
        batch = batch.map(torch.from_numpy)
        return batch.pin_memory() if self._has_streams else batch

    def move(self, batch: Batch) -> Batch:
        """Bring a staged batch to the device."""
        return batch.map(lambda x: x.to(self.device, non_blocking=self._has_streams))

    def on_cores(
        self, function: Work, items: Iterable, ahead: int = 0, stop: Event | None = None
    ) -> Generator:
        """Map lazily and in order, on as many single-threaded workers as torch has threads.

        A worker per core keeps its data in that core's cache and never waits for the others
        between operators. At most ``ahead`` items are in flight (two per worker by default).
        """
        n_workers, items = torch.get_num_threads(), iter(items)
        first = list(islice(items, 2))
        alone, items = n_workers == 1 or len(first) < 2, chain(first, items)
        del first
        if alone:
            yield from map(function, items)
        else:
            pool = core_workers(n_workers, os.getpid())
            yield from map_ahead(pool, function, items, ahead or 2 * n_workers, stop)

    def ahead(
        self, function: Work, items: Iterable, n_threads: int, stop: Event | None = None
    ) -> Generator:
        """Map in threads of its own while the caller works on earlier results."""
        with ThreadPoolExecutor(n_threads) as pool:
            yield from map_ahead(pool, function, items, 2 * n_threads, stop)

    def each_recording(self, function: Work, items: Iterable, n_items: int) -> Generator:
        """Map a function that calls :meth:`run`, with several recordings under way at once."""
        self._stop, self._engine.n_alike = Event(), n_items
        if not self.on_gpu and n_items >= MANY_PER_CORE * torch.get_num_threads():
            return self.on_cores(function, items, stop=self._stop)
        return self.ahead(function, items, RECORDINGS_AHEAD[self.device.type], self._stop)
