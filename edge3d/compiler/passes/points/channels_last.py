"""Puts the channels of a point network last, where each layer is a product of rows.

    Conv1x1(x)  ->  Transpose(Transpose(x) @ W)

The transposes then sink past all that lies between the layers, and cancel. A network with a layer
that mixes places, such as an image's, keeps its layout.
"""

import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.layers import linear
from edge3d.compiler.passes.canonical.sink_transposes import sink_past
from edge3d.graph.binary_layers import binary_layers
from edge3d.graph.float_layers import FloatLayer
from edge3d.graph.nodes import is_op, nodes, rank


def channels_last(edit: Editor) -> None:
    if not _is_point_network(edit.model):
        return
    for node in list(edit.graph):
        if not sink_past(edit, node, insists=True) and is_op(node, "Conv"):
            layer = FloatLayer.of(node)
            assert layer is not None
            last = rank(layer.output) - 1
            rows = edit.transpose(layer.input, [0, *range(2, last + 1), 1])
            weights = layer.weights.reshape(layer.weights.shape[:2])
            product = linear(edit, rows, weights, layer.bias, node.name)
            replace(layer.output, edit.transpose(product, [0, last, *range(1, last)]))
            edit.changed(node, "takes its channels last")


def _is_point_network(model: ir.Model) -> bool:
    layers = [FloatLayer.of(node) for node in nodes(model, "Conv", "ConvTranspose")]
    has_cloud = any(rank(x) == 3 for x in model.graph.inputs)
    is_pointwise = all(x and x.is_pointwise_conv and rank(x.input) for x in layers)
    return has_cloud and is_pointwise and not binary_layers(model)
