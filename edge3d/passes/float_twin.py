"""Turns a binary model into the network that a float user would ship, for timing only.

It has the same layers and preprocessing, with batch norm folded and a ReLU for each sign. Its
weights are arbitrary, so its outputs mean nothing. A binary model simulated in float is slower
than this, and would flatter the ratio.
"""

import numpy as np
import onnx_ir as ir

from edge3d.ops.dispatch import DOMAIN
from edge3d.passes.binary_layers import BinaryLayer, binary_layers
from edge3d.passes.fold_affine import fold_affine
from edge3d.passes.graph import Emitter, producer, replace, tidy
from edge3d.passes.sign_paths import find_tip, trace


def float_twin(model: ir.Model) -> None:
    emit = Emitter(model)
    activations: dict[ir.Value, ir.Value] = {}
    layers = binary_layers(model)
    for layer in layers:
        found = find_tip(layer.input, layer.axis, may_flatten=not layer.is_conv)
        if found.tip not in activations:
            activations[found.tip] = _activation(emit, found.tip, found.axis)
        x = activations[found.tip]
        for node in found.layout:
            x = emit.repeat(node, x)
        layer.node.replace_input_with(0, x)
    for layer in layers:
        replace(layer.sums, _float_layer(emit, layer))
    tidy(model)
    fold_affine(model)


def _activation(emit: Emitter, tip: ir.Value, axis: int) -> ir.Value:
    path = trace(tip, axis, private=True)
    if path.source.is_graph_input() or producer(path.source, "Voxelize", domain=DOMAIN):
        return emit.repeat(path.pool, path.source) if path.pool else path.source
    # A bias, and the ReLU ahead of the pool, where runtimes fuse both into the layer.
    bias = np.full(path.channels, 0.1)
    x = emit.op("Relu", emit.affine(path.source, path.source_axis, np.ones(1), bias))
    return emit.repeat(path.pool, x) if path.pool else x


def _float_layer(emit: Emitter, layer: BinaryLayer) -> ir.Value:
    return layer.as_float(emit, layer.input, scale=layer.products**-0.5)
