"""Choosing where and at what precision the model runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

import numpy as np
import torch

from ..utils.checks import check_choice
from ..utils.logs import warn

# The instructions that are made for each
REDUCED = {
    "bfloat16": ("avx512_bf16", "amx_bf16", "bf16"),
    "int8": ("avx512_vnni", "avx_vnni", "dot"),
}
PRECISIONS = ("float32", *REDUCED, "auto")


def choose_device(device: str | torch.device, *, gpu: int | None = None) -> torch.device:
    """Return the device for a ``device=`` argument; ``gpu`` is this rank's own."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() and _can_run_on_gpu(gpu) else "cpu"
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda", "mps") or (index and not index.isdigit()):
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda', 'cuda:N' or 'mps', got {device!r}."
        )
    if kind == "mps":
        if gpu is not None or not torch.backends.mps.is_available():
            raise ValueError(
                "device='mps' needs a Mac whose GPU torch can use, and one process. Pass "
                "device='auto'."
            )
        return torch.device("mps", 0)
    if kind == "cpu":
        return torch.device("cpu")
    if index and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1 and int(index) != gpu is not None:
        raise ValueError(
            f"With device={device!r} all processes would share a GPU. Pass device='cuda' to give "
            "each its own."
        )
    index = index or ("" if gpu is None else str(gpu))
    if int(index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device!r}, but torch sees {torch.cuda.device_count()} CUDA devices. "
            "Pass device='auto', or install a CUDA build of torch."
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


@cache
def _can_run_on_gpu(gpu: int | None) -> bool:
    """Try the card, since torch also reports one that it has no kernels for."""
    try:
        if gpu is None or gpu < torch.cuda.device_count():  # too few cards are an error later
            torch.ones(1, device="cuda" if gpu is None else f"cuda:{gpu}").add(1).item()
    except RuntimeError as error:
        if gpu is not None or "out of memory" in str(error):
            raise  # ranks must agree, and a busy card is no reason to take days on the CPU
        warn(f"This torch cannot run on the GPU, so the CPU is used: {str(error).splitlines()[0]}")
        return False
    return True


def choose_precision(precision: str, device: torch.device) -> str:
    """Return the precision to compute in: a reduced one only where the hardware has it."""
    check_choice("precision", precision, PRECISIONS)
    if precision == "float32" or (precision, device.type) == ("auto", "cpu"):
        return "float32"
    if device.type == "mps":
        if precision != "auto":
            raise ValueError("device='mps' computes in float32 only. Leave out precision=.")
        return "float32"
    if device.type == "cpu":
        native = has_arithmetic(precision)
    elif precision == "int8":
        raise ValueError("precision='int8' is for the CPU. On a GPU, pass precision='bfloat16'.")
    else:
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    if precision == "auto":
        return "bfloat16" if native else "float32"
    if not native:
        warn(
            f"This {device.type} has no fast {precision} arithmetic, so float32 is both faster "
            "and more exact. Computing in float32."
        )
    return precision if native else "float32"


def through_spectrum_on(
    device: torch.device, x: np.ndarray, size: int, response: np.ndarray, n_out: int
) -> np.ndarray:
    """Do the filter's transforms on a device; on a GPU, beside the model and not behind it."""
    with torch.cuda.stream(_side_stream(device)) if device.type == "cuda" else nullcontext():
        rows, gains = (torch.from_numpy(each).to(device) for each in (x, response))
        spectrum = torch.fft.rfft(rows, size)[:, : len(gains)] * gains
        return torch.fft.irfft(spectrum, n_out, norm="forward").cpu().numpy()


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # only one, since torch keeps freed memory for each


def has_arithmetic(precision: str) -> bool:
    """Whether the processor is faster in a reduced precision."""
    has = torch.cpu.get_capabilities().get
    # Without VNNI, bytes still beat AVX2's floats, but not those of AVX-512.
    return has_instructions(precision) or bool(
        precision == "int8" and has("avx2") and not has("avx512_f")
    )


def has_instructions(precision: str) -> bool:
    """Whether the processor has instructions that are made for a reduced precision."""
    return any(map(torch.cpu.get_capabilities().get, REDUCED[precision]))


@cache
def keep_freed_memory() -> None:
    """Free a block so large that glibc reuses smaller ones from then on.

    Otherwise it returns them to the system, and each costs its page faults again.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


@contextmanager
def usual_torch_state() -> Iterator[None]:
    """Train with gradients and in float32, whatever the caller has set."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_default_dtype(dtype)


def seed_torch(seed: int, device: torch.device) -> None:
    """Seed the generators that a step on this device draws from, and no others."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def own_random_numbers(seed: int, device: torch.device) -> Iterator[None]:
    """Seed those generators for the length of the block, and then give the caller theirs back."""
    with torch.random.fork_rng([device] * (device.type != "cpu"), device_type=device.type):
        seed_torch(seed, device)
        yield
