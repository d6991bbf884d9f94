"""Running ONNX graphs in ONNX Runtime."""

import os
from collections.abc import Mapping
from types import ModuleType

import numpy as np
import torch
from torch import Tensor, nn

from .devices import has_instructions

PROVIDERS = ["CPUExecutionProvider"]
LARGEST_WEIGHT = "largest_weight"  # the name by which a graph asks what to round its weights to


class Int8Graph(nn.Module):
    """A graph in 8 bits, whose external data are these weights. Each call takes one core."""

    def __init__(self, onnx: bytes, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        runtime = _library()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        weights = {**weights, LARGEST_WEIGHT: torch.tensor([float(_largest_weight())])}
        arrays = [x.contiguous().numpy() for x in weights.values()]
        values = [runtime.OrtValue.ortvalue_from_numpy(x) for x in arrays]
        options.add_external_initializers(list(weights), values)
        self._session = runtime.InferenceSession(onnx, options, providers=PROVIDERS)

    def forward(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self._session.run(None, {"x": x.contiguous().numpy()})[0])


def run_onnx(graph: bytes, x: np.ndarray) -> np.ndarray:
    """Return the one output of a graph for its one input."""
    session = _library().InferenceSession(graph, providers=PROVIDERS)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def _largest_weight() -> int:
    """Without VNNI, x86 adds each two products in 16 bits, which full bytes could overflow."""
    return 127 if has_instructions("int8") else 63


def _library() -> ModuleType:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or the runtime reports to its makers
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # if the caller had imported it already
    return onnxruntime
