"""Folds the scaling and shifting after a float layer, batch norm included, into its weights.

(W x + b) * scale + shift  ->  (scale W) x + (b * scale + shift)
"""

import numpy as np
import onnx_ir as ir

from edge3d.passes.channelwise import affine_after
from edge3d.passes.float_layers import FloatLayer, float_layers
from edge3d.passes.graph import Emitter, replace, tidy


def fold_affine(model: ir.Model) -> None:
    emit = Emitter(model)
    for layer in float_layers(model):
        _fold(emit, layer)
    tidy(model)


def _fold(emit: Emitter, layer: FloatLayer) -> None:
    step = affine_after(layer.output, layer.axis)
    if step.output is layer.output:
        return
    scale = np.broadcast_to(step.scale, len(layer.weights))
    weights = layer.weights * scale.reshape(-1, *[1] * (layer.weights.ndim - 1))
    replace(step.output, layer.rebuilt(emit, layer.input, weights, step(layer.bias)))
