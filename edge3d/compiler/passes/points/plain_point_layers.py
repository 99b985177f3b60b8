"""Rewrites the image layers that point networks borrow as the operators that they amount to.

ConvTranspose of one tap          ->  Conv, with its weights turned
MaxPool over a whole last axis    ->  ReduceMax
"""

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.nodes import (
    attribute,
    axes_of,
    constant_input,
    dims,
    is_op,
    is_used,
    nodes,
    only_user,
    operand,
    rank,
)


def plain_point_layers(edit: Editor) -> None:
    for node in nodes(edit.model, "ConvTranspose"):
        _plain_convolution(edit, node)
    for node in nodes(edit.model, "MaxPool"):
        _plain_maximum(edit, node)


def _is_plain(node: ir.Node, *settings: str) -> bool:
    """Whether these are all one, and nothing is padded."""
    ones = {size for name in settings for size in np.ravel(attribute(node, name, 1))}
    zeros = [*attribute(node, "pads", []), *attribute(node, "output_padding", [])]
    is_unpadded = not any(zeros) and attribute(node, "auto_pad", "NOTSET") in ("NOTSET", "VALID")
    return ones == {1} and is_unpadded and "output_shape" not in node.attributes


def _plain_convolution(edit: Editor, node: ir.Node) -> None:
    weights, output = constant_input(node, 1), node.outputs[0]
    if weights is None or set(weights.shape[2:]) != {1} or not _is_plain(node, "group", "strides"):
        return
    inputs = np.swapaxes(weights, 0, 1), *node.inputs[2:]
    replace(output, edit.op("Conv", operand(node), *inputs, shape=dims(output), name=node.name))
    edit.changed(node, "is a plain convolution")


def _plain_maximum(edit: Editor, node: ir.Node) -> None:
    x, (output, *indices) = operand(node), node.outputs
    last = rank(x) - 1
    spans_it = last > 1 and attribute(node, "kernel_shape") == [1] * (last - 2) + dims(x)[-1:]
    keeps_others = dims(output)[:-1] == dims(x)[:-1]
    if not (spans_it and keeps_others and _is_plain(node, "dilations")) or any(
        map(is_used, indices)
    ):
        return
    squeeze = only_user(output)
    if squeeze and is_op(squeeze, "Squeeze") and axes_of(squeeze) == [last]:
        output = squeeze.outputs[0]
    keeps = int(rank(output) > last)
    replace(
        output, edit.op("ReduceMax", x, [last], shape=dims(output), name=node.name, keepdims=keeps)
    )
    edit.changed(node, "is a maximum over one axis")
