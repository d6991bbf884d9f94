"""A module that runs an ONNX graph in OpenVINO."""

import os
import sys
from collections.abc import Mapping
from functools import cache
from threading import Lock, local
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

LEAST_INT8_WIDTH = 128
N_KERNELS = 200  # that a graph keeps; each new shape of input needs some, of up to a megabyte
TELEMETRY = "openvino_telemetry"

_importing = Lock()


class Graph(nn.Module):
    """A graph whose inputs after the first are these weights. Each call takes one core."""

    def __init__(
        self,
        onnx: bytes,
        weights: Mapping[str, Tensor],
        n_threads: int,
        *,
        bfloat16: bool,
        int8: bool,
    ) -> None:
        super().__init__()
        ov, (_, core) = _library(), _core()
        model = core.read_model(onnx)
        for parameter in model.get_parameters()[1:]:
            constant = ov.opset13.constant(weights[parameter.friendly_name].numpy())
            parameter.output(0).replace(constant.output(0))
            model.remove_parameter(parameter)
        if int8:
            _quantise(model)
        options = {"NUM_STREAMS": n_threads, "INFERENCE_NUM_THREADS": n_threads}
        options |= {"ENABLE_CPU_PINNING": False, "CPU_RUNTIME_CACHE_CAPACITY": N_KERNELS}
        hint = {"INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32"}
        self._compiled, self._own = core.compile_model(model, "CPU", options | hint), local()

    def forward(self, x: Tensor) -> Tensor | tuple[Tensor, ...]:
        if not hasattr(self._own, "request"):
            self._own.request = self._compiled.create_infer_request()
        results = self._own.request.infer([x.contiguous().numpy()], share_inputs=True)
        outputs = tuple(map(torch.from_numpy, results.to_tuple()))
        return outputs if len(outputs) > 1 else outputs[0]


def is_usable() -> bool:
    """Whether this is not a fork of a process that had started it, whose threads it would lack."""
    return not _core.cache_info().currsize or _core()[0] == os.getpid()


@cache
def _library() -> ModuleType:
    """Import it without its telemetry package, which would report that to its makers."""
    with _importing:
        own = {TELEMETRY: sys.modules[TELEMETRY]} if TELEMETRY in sys.modules else {}
        sys.modules[TELEMETRY] = None  # type: ignore[assignment]
        try:
            import openvino
            import openvino.passes
        finally:
            del sys.modules[TELEMETRY]
            sys.modules.update(own)
    return openvino


@cache
def _core() -> tuple[int, Any]:
    return os.getpid(), _library().Core()


def _quantise(model: Any) -> None:
    """Multiply by wide matrices in 8 bits, with a scale for each of their rows and the input's."""
    ov = _library()
    op, folding = ov.opset13, ov.passes.Manager()
    folding.register_pass(ov.passes.ConstantFolding())
    folding.run_passes(model)
    inputs: dict[Any, tuple[Any, Any]] = {}
    for node in model.get_ordered_ops():
        if node.get_type_name() != "MatMul":
            continue
        x, constant = node.input_value(0), node.input_value(1).node
        if constant.get_type_name() != "Constant" or min(constant.shape) < LEAST_INT8_WIDTH:
            continue
        weight = constant.data if node.get_transpose_b() else constant.data.T
        step = np.abs(weight).max(1, keepdims=True).clip(1e-30) / 127
        whole = op.constant(np.rint(weight / step).astype(np.int8, order="C"))
        if x not in inputs:
            top = op.maximum(op.reduce_max(op.abs(x), [-1], True), np.float32(1e-30))
            ends = np.array([-128 / 127, 1] * 2, np.float32)
            inputs[x] = op.fake_quantize(op.divide(x, top), *ends, 256), top
        rounded, top = inputs[x]
        product = op.matmul(rounded, op.multiply(op.convert(whole, "f32"), step), False, True)
        node.output(0).replace(op.multiply(product, top).output(0))
