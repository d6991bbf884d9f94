"""The processes of one run: several under ``torchrun``, and otherwise one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from ..inference.devices import choose_device

Value = TypeVar("Value")

# Ranks meet only after the cache is built; this covers nodes that each build their own.
MEETING_TIMEOUT = timedelta(days=7)
STEP_TIMEOUT = timedelta(hours=1)


@dataclass(frozen=True)
class Ranks:
    """A process's place among those of the run."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    group: Any = None  # torch's process group, once they have met

    @classmethod
    def from_environment(cls) -> "Ranks":
        """Read the variables that ``torchrun`` sets."""
        get = os.environ.get
        return cls(int(get("RANK", 0)), int(get("WORLD_SIZE", 1)), int(get("LOCAL_RANK", 0)))

    @property
    def is_first(self) -> bool:
        """Whether this is the one rank that writes and reports."""
        return self.rank == 0

    def device(self, device: str | torch.device) -> torch.device:
        """Return this rank's device for a ``device=`` argument."""
        return choose_device(device, gpu=self.local_rank if self.size > 1 else None)

    @contextmanager
    def joined(self, device: torch.device, *, in_step: bool = True) -> Iterator["Ranks"]:
        """Connect the ranks for the length of the block; unless ``in_step``, they wait for days."""
        if dist.is_initialized() or not (self.size > 1 or dist.is_torchelastic_launched()):
            yield self
            return
        if device.type == "cuda":
            torch.cuda.set_device(device)
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=MEETING_TIMEOUT)
        try:
            self.add_up([0])
            yield replace(self, group=dist.new_group(timeout=STEP_TIMEOUT) if in_step else None)
        finally:
            dist.destroy_process_group()

    def wrap(self, module: nn.Module) -> nn.Module:
        """Return a module whose gradients are averaged over the ranks."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(
            module, process_group=self.group, gradient_as_bucket_view=True
        )

    def add_up(self, values: Sequence[float]) -> list[float]:
        """Return the sums of these numbers over the ranks."""
        sums = torch.tensor(values, dtype=torch.float64)
        if self.size > 1:
            dist.all_reduce(sums, group=self.group)
        return sums.tolist()

    def gather(self, value: Value) -> list[Value]:
        """Return every rank's value."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, group=self.group)
        return values

    def from_first(self, value: Value) -> Value:
        """Return the first rank's value."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, group=self.group, device=torch.device("cpu"))
        return box[0]
