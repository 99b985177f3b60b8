"""Folds the scaling and shifting after a float layer, batch norm included, into its weights.

(W x + b) * scale + shift  ->  (scale W) x + (b * scale + shift)
"""

import numpy as np

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.layers import linear
from edge3d.graph.channelwise import affine_after
from edge3d.graph.float_layers import FloatLayer, float_layers
from edge3d.graph.nodes import attributes, dims


def fold_affine(edit: Editor) -> None:
    for layer in float_layers(edit.model):
        _fold(edit, layer)


def _fold(edit: Editor, layer: FloatLayer) -> None:
    step = affine_after(layer.output, layer.axis)
    if step.output is layer.output:
        return
    scale = np.broadcast_to(step.scale, len(layer.weights))
    weights = layer.weights * scale.reshape(-1, *[1] * (layer.weights.ndim - 1))
    bias, name = step(layer.bias), layer.node.name
    if layer.is_conv:
        settings = attributes(layer.node)
        shape = dims(layer.output)
        folded = edit.op("Conv", layer.input, weights, bias, shape=shape, name=name, **settings)
    else:
        folded = linear(edit, layer.input, weights, bias, name)
    replace(step.output, folded)
    if np.any(scale != 1):
        edit.changed(layer.node, "took in the scale and shift after it")
