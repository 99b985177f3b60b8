"""Turns a binary model into the network that a float user would ship, for timing only.

It has the same layers and preprocessing, with batch norm folded and a ReLU for each sign. Its
weights are arbitrary, so its outputs mean nothing. A binary model simulated in float is slower
than this, and would flatter the ratio.
"""

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.layers import in_float
from edge3d.graph.binary_layers import binary_layers
from edge3d.graph.edges import Edges
from edge3d.graph.nodes import is_occupancy, producer
from edge3d.graph.sign_paths import find_sign_input, trace


def float_twin(edit: Editor) -> None:
    activations: dict[ir.Value, ir.Value] = {}
    layers = binary_layers(edit.model)
    for layer in layers:
        found = find_sign_input(layer.input, layer.axis, may_flatten=not layer.is_conv)
        if found.preactivation not in activations:
            activations[found.preactivation] = _activation(edit, found.preactivation, found.axis)
        x = activations[found.preactivation]
        for node in found.layout:
            x = edit.repeat(node, x)
        layer.node.replace_input_with(0, x)
    for layer in layers:
        replace(layer.sums, in_float(edit, layer, layer.input, scale=layer.products**-0.5))
        edit.changed(layer.node, "became a float layer")


def _activation(edit: Editor, preactivation: ir.Value, axis: int) -> ir.Value:
    path = trace(preactivation, axis, unshared=True)
    if path.source.is_graph_input() or is_occupancy(path.source) or _ends_a_block(path.source):
        return edit.repeat(path.pool, path.source) if path.pool else path.source
    # A bias, and the ReLU ahead of the pool, where runtimes fuse both into the layer.
    bias = np.full(path.channels, 0.1)
    x = edit.op("Relu", edit.affine(path.source, path.source_axis, np.ones(1), bias))
    return edit.repeat(path.pool, x) if path.pool else x


def _ends_a_block(source: ir.Value) -> bool:
    """With a shortcut or a mask. A ReLU there would be a pass that the binary network lacks."""
    return bool(producer(source, "Add", "Mul")) and not Edges.making(source)
