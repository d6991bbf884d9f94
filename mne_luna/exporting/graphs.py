"""Turning a module into an ONNX graph."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import onnx_ir as ir
import torch
import torch.fx.config
from onnx_ir.passes import common as passes
from onnxscript import optimizer
from torch import Tensor, nn

from ..utils.files import as_json
from ..utils.logs import holding_log_level
from .operators import TRANSLATIONS, op


def to_onnx(
    module: nn.Module,
    inputs: Mapping[str, tuple[Tensor, Sequence[str]]],
    outputs: Sequence[str] = (),
    *,
    weights: bool = True,
) -> ir.Model:
    """Export a module. Each input has an example, and names for the first axes, of any length.

    Without ``weights``, the module's become further inputs.
    """
    examples, free_axes = zip(*inputs.values(), strict=True)
    with _quiet(), _without_stack_traces(), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            examples,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=tuple(dict(enumerate(names)) for names in free_axes),
            opset_version=op.version,
            custom_translation_table=TRANSLATIONS,
            optimize=False,  # its rewriting takes a minute, and the runtime has its own
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        graph = program.model.graph
        passes.RemoveUnusedNodesPass()(program.model)
        for name in [] if weights else module.state_dict():
            if value := graph.initializers.pop(name, None):
                value.const_value = None
                graph.inputs.append(value)
        optimizer.fold_constants(program.model)
        passes.RemoveUnusedNodesPass()(program.model)
    # The exporter's notes hold the paths of this machine's files.
    parts: list[Any] = [graph, *graph.all_nodes(), *graph.inputs, *graph.initializers.values()]
    for part in parts:
        part.metadata_props.clear()
    return program.model


def with_external_data(model: ir.Model, n_inputs: int) -> ir.Model:
    """Make constants of all inputs after the first few; whoever loads the graph supplies them."""
    for weight in model.graph.inputs[n_inputs:]:
        model.graph.inputs.remove(weight)
        assert weight.name and weight.shape is not None
        about: dict[str, Any] = {"name": weight.name, "shape": weight.shape}
        weight.const_value = ir.ExternalTensor(weight.name, None, None, ir.DataType.FLOAT, **about)
        model.graph.register_initializer(weight)
    return model


def allow_closing_sample(model: ir.Model) -> None:
    """Let windows have one more sample, which is dropped; other lengths remain an error."""
    graph, tape = model.graph, ir.tape.Tape()
    given, uses = graph.inputs[0], list(graph.inputs[0].uses())
    assert given.shape is not None
    windows, n_channels, n = given.shape
    assert isinstance(n_channels, int) and isinstance(n, int)

    def numbers(*values: int) -> ir.Value:
        return tape.op("Constant", [], {"value_ints": values})

    length = tape.op("Shape", [given], {"start": 2})
    end = tape.op("Where", [tape.op("Equal", [length, numbers(n + 1)]), numbers(n), length])
    cut = tape.op("Slice", [given, numbers(0), end, numbers(2)])
    name = f"A window must have {n} or {n + 1} samples"  # which the runtime's error shows
    checked = tape.op("Reshape", [cut, numbers(0, n_channels, n)], name=name)
    for node, index in uses:
        node.replace_input_with(index, checked)
    graph.insert_before(graph[0], tape.nodes)
    given.shape = ir.Shape([windows, n_channels, "times"])
    passes.NameFixPass()(model)


def serialised(model: ir.Model, metadata: Mapping[str, Any]) -> bytes:
    """Return the file's content, with each entry of the metadata as JSON."""
    model.metadata_props.update({name: json.dumps(as_json(x)) for name, x in metadata.items()})
    return ir.to_proto(model).SerializeToString()


@contextmanager
def _without_stack_traces() -> Iterator[None]:
    """They are slow to record, and are dropped from the graph anyway."""
    config = torch.fx.config
    before = getattr(config, "do_not_emit_stack_traces", False)
    config.do_not_emit_stack_traces = True
    try:
        yield
    finally:
        config.do_not_emit_stack_traces = before


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own insides, which users can do nothing about."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    with holding_log_level(None), warnings.catch_warnings(action="ignore"):
        levels = [logger.level for logger in loggers]
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
