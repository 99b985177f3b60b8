"""Moves each Transpose past the operators that do not care about it, until it meets another.

Channel-last frameworks wrap every convolution in a pair, and PointNet-style code turns its
features channel-first only to apply 1x1 convolutions. Both then cancel out.

    op(Transpose(x))          ->  Transpose(op(x))      elementwise, Pad or ReduceMax
    Conv1x1(Transpose(x))     ->  Transpose(x @ W)      where x is channel-last
    Transpose(Transpose(x))   ->  one Transpose, or x
"""

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.layers import linear
from edge3d.graph.float_layers import FloatLayer
from edge3d.graph.nodes import (
    attribute,
    attributes,
    axes_of,
    constant,
    dims,
    is_op,
    operand,
    permutation,
    rank,
)

_ELEMENTWISE = (
    *("Add", "Sub", "Mul", "Div", "Neg", "Relu", "LeakyRelu", "PRelu", "Clip", "Sign", "Tanh"),
    *("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Where", "Cast"),
)


def sink_transposes(edit: Editor) -> None:
    for node in list(edit.graph):
        variables = [x for x in node.inputs if x is not None and constant(x) is None]
        orders = [permutation(x.producer()) for x in variables]
        if node.domain or not orders or orders[0] is None or any(x != orders[0] for x in orders):
            continue
        if (
            len(node.outputs) == 1
            and rank(node.outputs[0])
            and (sunk := _sink(edit, node, orders[0]))
        ):
            replace(node.outputs[0], sunk)
            edit.changed(node, "moved ahead of a Transpose")


def _before(transposed: ir.Value) -> ir.Value:
    transpose = transposed.producer()
    assert transpose is not None
    return operand(transpose)


def _sink(edit: Editor, node: ir.Node, order: list[int]) -> ir.Value | None:
    if (second := permutation(node)) is not None:
        return edit.transpose(_before(operand(node)), [order[axis] for axis in second])
    if is_op(node, *_ELEMENTWISE) and rank(node.outputs[0]) == len(order):
        return edit.transpose(_elementwise(edit, node, order), order)
    if is_op(node, "ReduceMax") and (axes := axes_of(node)):
        x, reduced, keeps = (
            _before(operand(node)),
            [order[axis] for axis in axes],
            attribute(node, "keepdims", 1),
        )
        left = [axis for axis in range(len(order)) if keeps or axis not in reduced]
        shape = [1 if axis in reduced else dims(x)[axis] for axis in left]
        pooled = edit.op("ReduceMax", x, reduced, shape=shape, name=node.name, keepdims=keeps)
        return edit.transpose(pooled, [left.index(axis) for axis in order if axis in left])
    if (
        is_op(node, "Pad")
        and len(node.inputs) < 4
        and (amounts := constant(node.inputs[1])) is not None
    ):
        undo = np.argsort(order)
        shape = [dims(node.outputs[0])[axis] for axis in undo]
        moved = amounts.reshape(2, -1)[:, undo].ravel()
        padded = edit.op(
            "Pad", _before(operand(node)), moved, *node.inputs[2:], shape=shape, **attributes(node)
        )
        return edit.transpose(padded, order)
    layer = FloatLayer.of(node)
    if layer and layer.is_pointwise_conv and order[:2] == [0, len(order) - 1]:
        weights = layer.weights.reshape(layer.weights.shape[:2])
        return edit.transpose(
            linear(edit, _before(layer.input), weights, layer.bias, node.name), order
        )
    return None


def _elementwise(edit: Editor, node: ir.Node, order: list[int]) -> ir.Value:
    undo = np.argsort(order)

    def untransposed(value: ir.Value | None) -> ir.Value | np.ndarray | None:
        array = constant(value)
        if value is None or array is None:
            return value and _before(value)
        if array.size == 1:
            return value
        moved = array.reshape((1,) * (len(order) - array.ndim) + array.shape).transpose(undo)
        while moved.shape[0] == 1:
            moved = moved[0]
        return moved

    output = node.outputs[0]
    result = (output.dtype, [dims(output)[axis] for axis in undo])
    return edit.node(
        node.op_type, map(untransposed, node.inputs), [result], name=node.name, **attributes(node)
    )[0]
