"""Choosing where and at what precision the model runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..utils.checks import check_choice
from ..utils.logs import warn
from . import cpu

PRECISIONS = ("float32", "bfloat16", "auto")


def choose_device(device: str | torch.device, *, gpu: int | None = None) -> torch.device:
    """Return the device for a ``device=`` argument; ``gpu`` is this rank's own."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdigit()):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {device!r}.")
    if kind == "cpu":
        return torch.device("cpu")
    index = index or ("" if gpu is None else str(gpu))
    if int(index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device!r}, but torch sees {torch.cuda.device_count()} CUDA devices. "
            "Pass device='auto', or install a CUDA build of torch."
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def choose_precision(precision: str, device: torch.device) -> str:
    """Return the precision to compute in: bfloat16 only where the hardware has it."""
    check_choice("precision", precision, PRECISIONS)
    if precision == "float32" or (precision, device.type) == ("auto", "cpu"):
        return "float32"
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = cpu.has_bfloat16()
    if precision == "bfloat16" and not native:
        warn(
            f"This {device.type} has no bfloat16 arithmetic, so float32 is both faster and "
            "more exact. Computing in float32."
        )
    return "bfloat16" if native else "float32"


def seed_torch(seed: int, device: torch.device) -> None:
    """Seed the generators that a step on this device draws from, and no others."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def own_random_numbers(seed: int, device: torch.device) -> Iterator[None]:
    """Seed those generators for the length of the block, and then give the caller theirs back."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        seed_torch(seed, device)
        yield
