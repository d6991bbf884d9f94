"""Exporting the parts of the encoder that the engine runs, without their weights."""

import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from torch import Tensor

from ..model.config import PATCH_SAMPLES, LunaConfig
from ..model.luna import Luna
from ..runtime.engine import PARTS
from .graphs import to_onnx


def part_graphs(config: LunaConfig) -> dict[str, bytes]:
    """Return the graph of each part, for any weights of this size and any shape of input."""
    network, examples = Luna(config).eval(), dict[torch.nn.Module, Tensor]()
    modules = {name: network.get_submodule(name) for name in PARTS}
    hooks = [
        module.register_forward_pre_hook(lambda module, x: examples.update({module: x[0]}))
        for module in modules.values()
    ]
    with torch.no_grad():
        network(torch.rand(2, 3, 5 * PATCH_SAMPLES), torch.rand(3, 3))
    for hook in hooks:
        hook.remove()
    return {
        name: _compact(to_onnx(module, examples[module], ["x"], PARTS[name], weights=False))
        for name, module in modules.items()
    }


def _compact(model: ir.Model) -> bytes:
    """Leave out what is repeated, and what a reader infers."""
    passes.CommonSubexpressionEliminationPass()(model)
    passes.DeduplicateInitializersPass()(model)
    proto = ir.to_proto(model)
    del proto.graph.value_info[:]
    return proto.SerializeToString()
