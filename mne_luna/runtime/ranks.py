"""The processes of one run: several under ``torchrun``, and otherwise one."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # a folder that is up to date is checked without torch
    import torch
    from torch import nn


# Outside training a rank may work alone for long, as when each node builds its own cache.
MEETING_TIMEOUT = timedelta(days=7)
STEP_TIMEOUT = timedelta(hours=1)


@dataclass
class Ranks:
    """A process's place among those of the run."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    # torch's process groups, once they have met: for steps, and for everything else
    group: Any = None
    meeting: Any = None

    @classmethod
    def from_environment(cls) -> Ranks:
        """Read the variables that ``torchrun`` sets."""
        get = os.environ.get
        return cls(int(get("RANK", 0)), int(get("WORLD_SIZE", 1)), int(get("LOCAL_RANK", 0)))

    @property
    def is_first(self) -> bool:
        """Whether this is the one rank that writes and reports."""
        return self.rank == 0

    @contextmanager
    def joined(self, device: torch.device) -> Iterator[None]:
        """Connect the ranks for the length of the block."""
        import torch
        import torch.distributed as dist

        if self.size == 1 and not (dist.is_available() and dist.is_torchelastic_launched()):
            yield
            return
        if not dist.is_available():
            raise OSError("This build of torch has no torch.distributed. Run a single process.")
        if not dist.is_initialized():
            # Once for all jobs of a script: a second start would read the first one's addresses.
            dist.init_process_group("gloo", timeout=MEETING_TIMEOUT)
            atexit.register(lambda: dist.destroy_process_group() if dist.is_initialized() else None)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        self.meeting = dist.new_group(backend="gloo", timeout=MEETING_TIMEOUT)
        dist.barrier(self.meeting)
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        self.group = dist.new_group(backend=backend, timeout=STEP_TIMEOUT)
        try:
            yield
        finally:
            for own in (self.group, self.meeting):
                dist.destroy_process_group(own)

    def wrap(self, module: nn.Module) -> nn.Module:
        """Return a module whose gradients are averaged over the ranks."""
        from torch.nn.parallel import DistributedDataParallel

        if self.size == 1:
            return module
        return DistributedDataParallel(
            module, process_group=self.group, gradient_as_bucket_view=True
        )

    def add_up(self, values: Sequence[float]) -> list[float]:
        """Return the sums of these numbers over the ranks."""
        import torch

        sums = torch.tensor(values, dtype=torch.float64)
        if self.size > 1:
            torch.distributed.all_reduce(sums, group=self.group)
        return sums.tolist()

    def gather[Value](self, value: Value) -> list[Value]:
        """Return every rank's value."""
        import torch.distributed as dist

        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, group=self.meeting)
        return values

    def on_first[Value](self, work: Callable[[], Value]) -> Value:
        """Have the first rank alone do some work, and return its result to all."""
        import torch

        box: list[Any] = [work() if self.is_first else None]
        if self.size > 1:
            torch.distributed.broadcast_object_list(
                box, group=self.meeting, device=torch.device("cpu")
            )
        return box[0]
