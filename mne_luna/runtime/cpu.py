"""What the processor is good at."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F


def prefers_onednn() -> bool:
    """Whether oneDNN multiplies float32 matrices faster than MKL, which spurns AMD's AVX-512."""
    features = torch.cpu.get_capabilities()
    is_wide_amd = features.get("avx512_f") and "AMD" in features.get("cpu_name", "")
    return bool(is_wide_amd) and torch.backends.mkldnn.is_available()


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Compute ``F.linear`` as a 1×1 convolution, the way into oneDNN that has gradients."""
    if x.numel() < 2**14 or torch.is_autocast_enabled("cpu"):
        return F.linear(x, weight, bias)
    image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    image = torch.mkldnn_convolution(
        image, weight[..., None, None], bias, (0, 0), (1, 1), (1, 1), 1
    )
    return image.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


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
