"""Rewriting a graph so that its linear layers multiply in 8 bits."""

from typing import Any

import numpy as np
import onnx_ir as ir

from ..runtime.onnx_runtime import LARGEST_WEIGHT
from .graphs import with_external_data

LARGEST_INPUT, ZERO = 127, 128
TINY = 1e-30

Rounded = tuple[ir.Value, ir.Value]  # the bytes of each row, and its largest magnitude


def in_int8(model: ir.Model) -> ir.Model:
    """Change a graph whose inputs after the first are weights; they become its external data.

    Each row of a layer's input has its own scale, so no window depends on the others. The weights
    are rounded by nodes too, which the runtime computes once.
    """
    graph = model.graph
    graph.inputs.append(limit := ir.val(LARGEST_WEIGHT, ir.DataType.FLOAT, [1]))
    signal, *weights = graph.inputs
    of_signal, of_weights, rounded = {signal}, set(weights), dict[ir.Value, Rounded]()
    for node in list(graph):
        for reached in (of_signal, of_weights):
            reached.update(node.outputs if reached.intersection(node.inputs) else ())
        if node.op_type != "MatMul" or node.inputs[1] not in of_weights - of_signal:
            continue
        x, weight = node.inputs
        assert x is not None and weight is not None
        tape = ir.tape.Tape()
        rounded[x] = rounded.get(x) or _rounded_rows(tape, x)
        product = _product(tape, rounded[x], weight, limit)
        ir.convenience.replace_nodes_and_values(
            graph, node, [node], tape.nodes, node.outputs, [product]
        )
        for reached in (of_signal, of_weights):
            reached.add(product)
    model.opset_imports["com.microsoft"] = 1
    return with_external_data(model, 1)


def _rounded_rows(tape: ir.tape.Tape, x: ir.Value) -> Rounded:
    largest = _largest(tape, x, -1)
    return tape.op("QuantizeLinear", [tape.op("Div", [x, largest]), *_grid(tape)]), largest


def _product(tape: ir.tape.Tape, rows: Rounded, weight: ir.Value, limit: ir.Value) -> ir.Value:
    x, largest = rows
    steps = tape.op("Div", [_largest(tape, weight, 0), limit])
    whole = tape.op("Round", [tape.op("Div", [weight, steps])])
    whole = tape.op("Cast", [whole], {"to": ir.DataType.INT8})
    (step, zero), steps = _grid(tape), tape.op("Reshape", [steps, _constant(tape, [-1], np.int64)])
    product = tape.op("MatMulIntegerToFloat", [x, whole, step, steps, zero], domain="com.microsoft")
    return tape.op("Mul", [product, largest])


def _largest(tape: ir.tape.Tape, x: ir.Value, axis: int) -> ir.Value:
    largest = tape.op("ReduceMax", [tape.op("Abs", [x]), _constant(tape, [axis], np.int64)])
    return tape.op("Max", [largest, _constant(tape, TINY)])


def _grid(tape: ir.tape.Tape) -> list[ir.Value]:
    return [_constant(tape, 1 / LARGEST_INPUT), _constant(tape, ZERO, np.uint8)]


def _constant(tape: ir.tape.Tape, value: Any, kind: type = np.float32) -> ir.Value:
    return tape.op("Constant", [], {"value": ir.tensor(np.asarray(value, kind))})
