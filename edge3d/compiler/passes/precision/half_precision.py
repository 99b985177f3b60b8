"""--fp16: float layers, and the plain operators after them, run in float16.

The inputs and outputs of the model and of edge3d's kernels, and every layer that reads coordinates,
stay float32: float16 cannot tell points 6 cm apart at 128 m.
"""

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.passes.binary.simulate_layers import WHOLE_SUMS
from edge3d.compiler.target import Precision
from edge3d.graph.float_layers import FloatLayer
from edge3d.graph.nodes import constant, is_op, rank, schema_of

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT
_LARGEST_HALF = float(np.finfo(np.float16).max)
_FOLLOWERS = (
    *("Relu", "LeakyRelu", "Add", "Mul", "MaxPool", "GlobalMaxPool", "ReduceMax", "AveragePool"),
    *("Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Concat", "GatherND"),
)


def half_precision(edit: Editor) -> None:
    if Precision.FP16 not in edit.target.precision:
        return
    coordinates = _coordinates(edit.model)
    halves: dict[ir.Value, ir.Value] = {}

    def half_of(value: ir.Value) -> ir.Value:
        if value not in halves:
            array = constant(value)
            halves[value] = (
                edit.op("Cast", value, dtype=_HALF, to=_HALF)
                if array is None
                else edit.constant(array.astype(np.float16))
            )
        return halves[value]

    made_in_half: set[ir.Value] = set()
    for node in list(edit.graph):
        if _rounds_inside(edit, node):
            node.attributes["half"] = ir.AttrInt64("half", 1)
            edit.changed(node, "multiplies in float16")
        floats = [x for x in node.inputs if x is not None and x.dtype == _FLOAT]
        variables = [x for x in floats if constant(x) is None]
        leads = FloatLayer.of(node) and not node.outputs[0].meta.get(WHOLE_SUMS)
        follows = is_op(node, *_FOLLOWERS) and made_in_half.issuperset(variables)
        if not (leads or follows) or not variables or len(node.outputs) > 1:
            continue
        if coordinates.intersection(variables):
            edit.declined(node, "it reads coordinates")
            continue
        if not all(map(_fits_half, floats)):
            edit.declined(node, "its weights are beyond float16's range")
            continue
        for index, value in enumerate(node.inputs):
            if value is not None and value in floats:
                node.replace_input_with(index, half_of(value))
        output = node.outputs[0]
        half = edit.repeat(node, node.inputs[0])  # type: ignore[arg-type]
        widened = edit.op("Cast", half, dtype=_FLOAT, to=_FLOAT)
        replace(output, widened)
        halves[widened] = half
        made_in_half.add(widened)
        edit.changed(node, "runs in float16")


def _rounds_inside(edit: Editor, node: ir.Node) -> bool:
    """A fused EdgeConv can use a GPU's tensor cores, between float32 inputs and outputs."""
    weights = [x for x in node.inputs[3:] if x is not None]
    is_on_gpu = not edit.target.is_cpu
    return (
        is_on_gpu
        and node.op_type == "FusedEdgeConv"
        and bool(weights)
        and all(map(_fits_half, weights))
    )


def _fits_half(value: ir.Value) -> bool:
    array = constant(value)
    return array is None or bool(np.abs(array).max(initial=0) <= _LARGEST_HALF)


def _coordinates(model: ir.Model) -> set[ir.Value]:
    """Clouds, and what is made from them before any layer with weights."""
    found = {value for value in model.graph.inputs if rank(value) == 3}
    for node in model.graph:
        passes_on = not node.domain and not FloatLayer.of(node) and found.intersection(node.inputs)
        if passes_on or ((schema := schema_of(node)) and schema.gives_coordinates):
            found.update(value for value in node.outputs if value.dtype == _FLOAT)
    return found
