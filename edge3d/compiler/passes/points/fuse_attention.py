"""Fuses attentive pooling (Hu et al., "RandLA-Net"), so that no edge is ever written to memory.

    v = act(edges + lengths * w);  sum over k of softmax_k(v @ W) * v   ->  AttentivePool

`v` may stand beside features that are the same for all of a centre's edges. Those add the same to
each score, which the softmax cancels, and their weighted sum is themselves.
"""

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.channelwise import activation_after
from edge3d.graph.edges import Edges
from edge3d.graph.float_layers import FloatLayer
from edge3d.graph.nodes import (
    attribute,
    axes_of,
    constant_input,
    dims,
    is_op,
    nodes,
    only_user,
    operand,
    producer,
    rank,
)
from edge3d.graph.sizes import before_repeating
from edge3d.ops.edge_conv import MAX_ATTENDED, MAX_WIDTH, kernel_layer


def fuse_attention(edit: Editor) -> None:
    for softmax in nodes(edit.model, "Softmax") if edit.target.has_kernels else ():
        layer, product = FloatLayer.of(operand(softmax).producer()), only_user(softmax.outputs[0])
        if not layer or layer.is_conv or not product or rank(layer.input) != 4:
            continue
        total = only_user(product.outputs[0])
        is_pooling = (
            attribute(softmax, "axis", -1) % 4 == 2
            and is_op(product, "Mul")
            and layer.input in product.inputs
            and dims(layer.input) == dims(layer.output)
        )
        if total and is_pooling and is_op(total, "ReduceSum") and axes_of(total) == [2]:
            if obstacle := _fuse(edit, layer, total):
                edit.declined(softmax, obstacle)
            else:
                edit.changed(softmax, "fused with its edges and their weighted sum")


def _fuse(edit: Editor, layer: FloatLayer, total: ir.Node) -> str | None:
    join, parts = producer(layer.input, "Concat"), [layer.input]
    if join and attribute(join, "axis") % 4 == 3:
        parts = [before_repeating(operand(join, index)) for index in range(len(join.inputs))]
    values, *others = parts
    batch, count, k, channels = dims(values)
    if any(dims(x)[:3] != [batch, count, 1] for x in others):
        return "more than its first features differ between edges"
    relu = producer(values, "Relu", "LeakyRelu")
    sums = operand(relu) if relu else values
    activated, slope = activation_after(sums) if relu else (values, 1.0)

    add = producer(sums, "Add")
    scaled = producer(add.inputs[1], "Mul") if add else None
    column = producer(scaled.inputs[0], "Unsqueeze") if scaled else None
    edges = Edges.making(operand(add)) if add else None
    along = constant_input(scaled, 1) if scaled else None
    if not (edges and column) or along is None or activated is not values:
        return "its values are not one layer of neighbours, centres and their distances"
    if dims(column.outputs[0]) != [batch, count, k, 1] or along.shape != (channels,):
        return "its edges have more than one number of their own"
    if not isinstance(k, int) or k > MAX_ATTENDED or channels > MAX_WIDTH:
        return f"the kernel takes {MAX_ATTENDED} neighbours of {MAX_WIDTH} channels"

    scores = kernel_layer(layer.weights[:channels, :channels], np.zeros(channels))
    (pooled,) = edit.kernel(
        "AttentivePool",
        *edges.inputs,
        operand(column),
        along,
        *scores,
        name=layer.node.name,
        channels=channels,
        slope=slope,
    )
    pooled = edit.op("Unsqueeze", pooled, [2], shape=[batch, count, 1, channels])
    if others:
        pooled = edit.op(
            "Concat", pooled, *others, shape=[batch, count, 1, len(layer.bias)], axis=3
        )
    if not attribute(total, "keepdims", 1):
        pooled = edit.op("Squeeze", pooled, [2], shape=dims(total.outputs[0]))
    replace(total.outputs[0], pooled)
    return None
