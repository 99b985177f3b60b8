"""Runs binary layers in float: a sign, then the standard operator with weights of +1 and -1."""

import numpy as np
import onnx_ir as ir

from edge3d.passes.binary_layers import binary_layers
from edge3d.passes.graph import Emitter, dims, replace, tidy

# Marks nodes whose sums must stay exact, which they would not in float16.
WHOLE_SUMS = "edge3d.whole_sums"


def simulate_layers(model: ir.Model) -> None:
    emit = Emitter(model)
    zero, plus, minus = (np.array(number, np.float32) for number in (0, 1, -1))
    for layer in binary_layers(model):
        x = layer.input
        is_plus = emit.op("GreaterOrEqual", x, zero, dtype=ir.DataType.BOOL)
        signs = emit.op("Where", is_plus, plus, minus, shape=dims(x), dtype=x.dtype)
        sums = layer.as_float(emit, signs)
        sums.meta[WHOLE_SUMS] = True
        replace(layer.sums, sums)
    tidy(model)
