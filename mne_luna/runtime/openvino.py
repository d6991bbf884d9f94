"""A module that runs an ONNX graph in OpenVINO."""

import os
import sys
from collections.abc import Mapping
from functools import cache
from threading import Lock, local
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

N_KERNELS = 200  # that a graph keeps; each new shape of input needs some, of up to a megabyte
TELEMETRY = "openvino_telemetry"

_importing = Lock()


class Graph(nn.Module):
    """A graph whose inputs after the first are these weights. Each call takes one core."""

    def __init__(
        self, onnx: bytes, weights: Mapping[str, Tensor], n_threads: int, *, bfloat16: bool
    ) -> None:
        super().__init__()
        ov, (_, core) = _library(), _core()
        model = core.read_model(onnx)
        for parameter in model.get_parameters()[1:]:
            constant = ov.opset13.constant(weights[parameter.friendly_name].numpy())
            parameter.output(0).replace(constant.output(0))
            model.remove_parameter(parameter)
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
        finally:
            del sys.modules[TELEMETRY]
            sys.modules.update(own)
    return openvino


@cache
def _core() -> tuple[int, Any]:
    return os.getpid(), _library().Core()
