"""Exporting the graphs that the engine runs, without their weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from torch import Tensor, nn

from ..model.config import PATCH_SAMPLES, LunaConfig
from ..model.luna import Luna
from ..runtime.engine import IN_8_BITS, INT8_GRAPH, PARTS
from ..runtime.one_window import OneWindow, window_graph
from .graphs import to_onnx, with_external_data
from .int8 import in_int8


def part_graphs(config: LunaConfig) -> dict[str, bytes]:
    """Return the graphs by file name, for any weights of this size and any input."""
    network, examples = Luna(config).eval(), dict[nn.Module, Tensor]()
    modules = {name: network.get_submodule(name) for name in PARTS}
    hooks = [
        module.register_forward_pre_hook(lambda module, x: examples.update({module: x[0]}))
        for module in modules.values()
    ]
    with torch.no_grad():
        network(torch.rand(2, 3, 5 * PATCH_SAMPLES), torch.rand(3, 3))
    for hook in hooks:
        hook.remove()
    graphs = {}
    for name, module in modules.items():
        model = _exported(module, {"x": (examples[module], PARTS[name])})
        graphs[f"{name}.onnx"] = _compact(model)
        if name == IN_8_BITS:
            graphs[INT8_GRAPH] = _compact(in_int8(model))
    inputs = {
        "patches": (torch.rand(3, 5, PATCH_SAMPLES), ["channels", "patches"]),
        "positions": (torch.rand(3, 3), ["channels"]),
        "scales": (torch.rand(3), ["channels"]),
    }
    for own in (replace(config, profiles=profiles) for profiles in (False, True)):
        model = _exported(OneWindow(Luna(own)), inputs)
        graphs[window_graph(own)] = _compact(with_external_data(model, len(inputs)))
    return graphs


def _exported(module: nn.Module, inputs: Mapping[str, tuple[Tensor, Sequence[str]]]) -> ir.Model:
    model = to_onnx(module, inputs, weights=False)
    passes.LiftConstantsToInitializersPass()(model)
    passes.DeduplicateInitializersPass(size_limit=2**16)(model)  # each block's rotation
    return model


def _compact(model: ir.Model) -> bytes:
    """Leave out what is repeated, and what a reader infers."""
    passes.CommonSubexpressionEliminationPass()(model)
    proto = ir.to_proto(model)
    del proto.graph.value_info[:]
    return proto.SerializeToString()
