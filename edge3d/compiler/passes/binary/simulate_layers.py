"""Runs binary layers in float: a sign, then the standard operator with weights of +1 and -1."""

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.layers import in_float
from edge3d.graph.binary_layers import binary_layers
from edge3d.graph.nodes import dims

# Marks nodes whose sums must stay exact, which they would not in float16.
WHOLE_SUMS = "edge3d.whole_sums"


def simulate_layers(edit: Editor) -> None:
    zero, plus, minus = (np.array(number, np.float32) for number in (0, 1, -1))
    for layer in binary_layers(edit.model):
        x = layer.input
        is_plus = edit.op("GreaterOrEqual", x, zero, dtype=ir.DataType.BOOL)
        signs = edit.op("Where", is_plus, plus, minus, shape=dims(x), dtype=x.dtype)
        sums = in_float(edit, layer, signs)
        sums.meta[WHOLE_SUMS] = True
        replace(layer.sums, sums)
        edit.changed(layer.node, "runs in float")
