"""--fp16: float layers, and the plain operators after them, run in float16.

The model's inputs and outputs, edge3d's kernels, and every layer that reads coordinates stay
float32: float16 cannot tell points 6 cm apart at 128 m.
"""

import numpy as np
import onnx_ir as ir

from edge3d.ops.dispatch import DOMAIN
from edge3d.passes.float_layers import FloatLayer
from edge3d.passes.graph import Emitter, constant, is_op, rank, replace, tidy
from edge3d.passes.simulate_layers import WHOLE_SUMS

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT
_LARGEST_HALF = float(np.finfo(np.float16).max)
_FOLLOWERS = (
    *("Relu", "LeakyRelu", "Add", "Mul", "MaxPool", "GlobalMaxPool", "ReduceMax", "AveragePool"),
    *("Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Concat", "GatherND"),
)
_MAKE_COORDINATES = ("Normalize", "Downsample", "FarthestPointSample")


def half_precision(model: ir.Model) -> None:
    emit = Emitter(model)
    coordinates = _coordinates(model)
    halves: dict[ir.Value, ir.Value] = {}

    def half_of(value: ir.Value) -> ir.Value:
        if value not in halves:
            array = constant(value)
            halves[value] = (
                emit.op("Cast", value, dtype=_HALF, to=_HALF)
                if array is None
                else emit.constant(array.astype(np.float16))
            )
        return halves[value]

    made_in_half: set[ir.Value] = set()
    for node in list(model.graph):
        floats = [x for x in node.inputs if x is not None and x.dtype == _FLOAT]
        variables = [x for x in floats if constant(x) is None]
        leads = FloatLayer.of(node) and not node.outputs[0].meta.get(WHOLE_SUMS)
        follows = is_op(node, *_FOLLOWERS) and made_in_half.issuperset(variables)
        if not (leads or follows) or not variables or coordinates.intersection(variables):
            continue
        if len(node.outputs) > 1 or not all(map(_fits_half, floats)):
            continue
        for index, value in enumerate(node.inputs):
            if value is not None and value in floats:
                node.replace_input_with(index, half_of(value))
        output = node.outputs[0]
        half = emit.repeat(node, node.inputs[0])  # type: ignore[arg-type]
        widened = emit.op("Cast", half, dtype=_FLOAT, to=_FLOAT)
        replace(output, widened)
        halves[widened] = half
        made_in_half.add(widened)
    tidy(model)


def _fits_half(value: ir.Value) -> bool:
    array = constant(value)
    return array is None or bool(np.abs(array).max(initial=0) <= _LARGEST_HALF)


def _coordinates(model: ir.Model) -> set[ir.Value]:
    """Clouds, and what is made from them before any layer with weights."""
    found = {value for value in model.graph.inputs if rank(value) == 3}
    for node in model.graph:
        passes_on = not node.domain and not FloatLayer.of(node) and found.intersection(node.inputs)
        if passes_on or is_op(node, *_MAKE_COORDINATES, domain=DOMAIN):
            found.update(value for value in node.outputs if value.dtype == _FLOAT)
    return found
