"""The operators that torch's exporter lacks or gets wrong, from those that ONNX has."""

from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import opset20

op: Any = opset20  # its annotations are for scripts, and not for tracing

N_ITERATIONS = 28  # each at least doubles the smallest eigenvalue, from float32's least to 1
# log(1 + e) / e from 0 to 1
LOG1P = np.polynomial.Chebyshev.interpolate(lambda e: np.log1p(e) / e, 5, (0, 1))

torch.library.define("mne_luna::of_matrices", "(Tensor x, str function) -> Tensor")
torch.library.register_fake("mne_luna::of_matrices", lambda x, function: x.new_empty(x.shape))


def hypot(x: Any, y: Any) -> Any:
    """Return the magnitudes."""
    return op.Sqrt(op.Add(op.Mul(x, x), op.Mul(y, y)))


def atan2(y: Any, x: Any) -> Any:
    """Return the phases; that of a negative real number is π, where the exporter has −π."""
    zero = _constant(0)
    angle = op.Where(op.Equal(y, zero), zero, op.Atan(op.Div(y, x)))
    half_turn = op.Where(op.Less(y, zero), _constant(-np.pi), _constant(np.pi))
    return op.Where(op.Less(x, zero), op.Add(angle, half_turn), angle)


def of_matrices(x: Any, function: str) -> Any:
    """Apply a function to symmetric positive matrices, by products alone."""
    identity = np.eye(x.shape[-1])
    trace = op.ReduceSum(op.Mul(x, _constant(identity)), op.Constant(value_ints=[-2, -1]))
    iterate = {"inverse": _inverse, "inverse root": _inverse_root, "logarithm": _logarithm}
    return iterate[function](op.Div(x, trace), trace, identity)


def _inverse(x: Any, trace: Any, identity: np.ndarray) -> Any:
    result, two = _constant(identity), _constant(2 * identity)
    for _ in range(N_ITERATIONS):  # of Newton
        result = op.MatMul(result, op.Sub(two, op.MatMul(x, result)))
    return op.Div(result, trace)


def _inverse_root(x: Any, trace: Any, identity: np.ndarray) -> Any:
    result, three, half = _constant(identity), _constant(3 * identity), _constant(0.5)
    for _ in range(N_ITERATIONS):  # of Newton and Schulz
        step = op.Mul(op.Sub(three, op.MatMul(result, x)), half)
        x, result = op.MatMul(x, step), op.MatMul(step, result)
    return op.Div(result, op.Sqrt(trace))


def _logarithm(x: Any, trace: Any, identity: np.ndarray) -> Any:
    terms = [_constant(c * identity) for c in LOG1P.convert(kind=np.polynomial.Polynomial).coef]
    one = _constant(identity)
    result = op.Mul(op.Log(trace), one)
    for _ in range(N_ITERATIONS):  # log x = log(x + xe) − log(1 + e), where e = 1 − x
        gap, series = op.Sub(one, x), terms[-1]
        for term in terms[-2::-1]:
            series = op.Add(op.MatMul(gap, series), term)
        result, x = op.Sub(result, op.MatMul(gap, series)), op.Add(x, op.MatMul(x, gap))
    return result


def _constant(value: float | np.ndarray) -> Any:
    return op.Constant(value=ir.tensor(np.asarray(value, np.float32)))


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.aten.hypot.default: hypot,
    torch.ops.aten.atan2.default: atan2,
    torch.ops.mne_luna.of_matrices.default: of_matrices,
}
