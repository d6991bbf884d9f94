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


class Graph(nn.Module):
    """A graph whose external data are these weights. Each call takes one core.

    What follows from the weights, and from any ``lengths`` of its named axes, is computed once.
    """

    def __init__(self, onnx: bytes, weights: Mapping[str, Tensor], **lengths: int) -> None:
        super().__init__()
        runtime = _library()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        for axis, length in lengths.items():
            options.add_free_dimension_override_by_name(axis, length)
        arrays = [x.contiguous().numpy() for x in weights.values()]
        values = [runtime.OrtValue.ortvalue_from_numpy(x) for x in arrays]
        options.add_external_initializers(list(weights), values)
        self._session = runtime.InferenceSession(onnx, options, providers=PROVIDERS)
        self._names = [one.name for one in self._session.get_inputs()]

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        feed = {k: x.contiguous().numpy() for k, x in zip(self._names, inputs, strict=True)}
        outputs = tuple(map(torch.from_numpy, self._session.run(None, feed)))
        return outputs if len(outputs) > 1 else outputs[0]


class Int8Graph(Graph):
    """A graph that rounds its weights to 8 bits."""

    def __init__(self, onnx: bytes, weights: Mapping[str, Tensor]) -> None:
        largest = torch.tensor([float(_largest_weight())])
        super().__init__(onnx, {**weights, LARGEST_WEIGHT: largest})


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
