"""Linear layers through oneDNN, for the processors on which torch's MKL is slow."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

LEAST_VALUES = 2**14  # oneDNN takes longer to start than to multiply fewer


def best_cpu_kernel() -> str:
    """Return "onednn" where that multiplies faster than torch's MKL, which spurns AMD's AVX-512."""
    features = torch.cpu.get_capabilities()
    is_wide_amd = features.get("avx512_f") and "AMD" in features.get("cpu_name", "")
    return "onednn" if is_wide_amd and hasattr(torch.ops.mkldnn, "_linear_pointwise") else "torch"


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Compute ``F.linear``."""
    if x.numel() < LEAST_VALUES or torch.is_autocast_enabled("cpu"):
        return F.linear(x, weight, bias)
    return _Linear.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])


KERNELS = {"torch": F.linear, "onednn": onednn_linear}


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return ``x @ weight.T``. This operator, which torch's compiler uses, has no gradients."""
    weight = weight if weight.T.is_contiguous() else weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x if context.needs_input_grad[1] else None, weight)
        return _product(x, weight, None if bias is None else bias.contiguous())

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), needs = context.saved_tensors, context.needs_input_grad
        of_weight = None
        if needs[1]:  # the first factor is copied, so it is the narrower one
            is_narrow = x.shape[1] < slope.shape[1]
            of_weight = _product(x.T, slope.T).T if is_narrow else _product(slope.T, x.T)
        of_x = _product(slope, weight.T) if needs[0] else None
        return of_x, of_weight, slope.sum(0) if needs[2] else None
