"""Moves each Transpose past the operators that do not care about it, until it meets another.

Channel-last frameworks wrap every convolution in a pair, and PointNet-style code turns its
features channel-first only to apply 1x1 convolutions. Both then cancel out.

    op(Transpose(x))          ->  Transpose(op(x))      elementwise, Pad or ReduceMax
    Conv1x1(Transpose(x))     ->  Transpose(x @ W)      where x is channel-last
    Transpose(Transpose(x))   ->  one Transpose, or x
"""

from typing import Any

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
    moved_axis,
    operand,
    permutation,
    rank,
)

_ELEMENTWISE = (
    *("Add", "Sub", "Mul", "Div", "Neg", "Relu", "LeakyRelu", "PRelu", "Clip", "Sign", "Tanh"),
    *("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Where", "Cast", "Sigmoid", "Erf"),
)
_REDUCTIONS = ("ReduceMax", "ReduceSum", "ReduceMean", "ReduceL2")
_ALONG_AN_AXIS = {"Concat": None, "Softmax": -1, "LogSoftmax": -1, "Gather": 0}  # Its default.


def sink_transposes(edit: Editor) -> None:
    for node in list(edit.graph):
        sink_past(edit, node)


def sink_past(edit: Editor, node: ir.Node, *, insists: bool = False) -> bool:
    """With `insists`, a Transpose from channel-last passes more kinds of operator, and turns the
    other operands to suit it."""
    variables = [x for x in node.inputs if x is not None and constant(x) is None]
    if node.domain or not variables or len(node.outputs) > 1 or not rank(node.outputs[0]):
        return False
    is_joint = is_op(node, *_ELEMENTWISE, "Concat")
    orders = [permutation(x.producer()) for x in (variables if is_joint else [operand(node)])]
    from_last = [x for x in orders if x and len(x) > 1 and x[:2] == [0, len(x) - 1]]
    sunk = None
    if insists and from_last and (not is_joint or len(set(map(rank, variables))) == 1):
        sunk = _sink(edit, node, from_last[0]) or _sink_further(edit, node, from_last[0])
    elif orders[0] and all(x == orders[0] for x in orders) and (is_joint or len(variables) == 1):
        sunk = _sink(edit, node, orders[0])
    if sunk:
        replace(node.outputs[0], sunk)
        edit.changed(node, "moved ahead of a Transpose")
    return bool(sunk)


def _before(edit: Editor, value: ir.Value, order: list[int]) -> ir.Value:
    """What gives `value` when it is transposed by `order`."""
    undo, transpose = np.argsort(order).tolist(), value.producer()
    if transpose and (own := permutation(transpose)):
        return edit.transpose(operand(transpose), [own[axis] for axis in undo])
    return edit.transpose(value, undo)


def _sink(edit: Editor, node: ir.Node, order: list[int]) -> ir.Value | None:
    if (second := permutation(node)) is not None:
        return edit.transpose(_before(edit, operand(node), order), [order[axis] for axis in second])
    if is_op(node, *_ELEMENTWISE) and rank(node.outputs[0]) == len(order):
        inputs = [x and _untransposed(edit, x, order) for x in node.inputs]
        return _again(edit, node, inputs, order)
    if is_op(node, "ReduceMax"):
        return _reduction(edit, node, order)
    if (
        is_op(node, "Pad")
        and len(node.inputs) < 4
        and (amounts := constant(node.inputs[1])) is not None
    ):
        moved = amounts.reshape(2, -1)[:, np.argsort(order)].ravel()
        return _again(
            edit, node, [_before(edit, operand(node), order), moved, *node.inputs[2:]], order
        )
    layer = FloatLayer.of(node)
    if layer and layer.is_pointwise_conv and order[:2] == [0, len(order) - 1]:
        weights, rows = (
            layer.weights.reshape(layer.weights.shape[:2]),
            _before(edit, layer.input, order),
        )
        return edit.transpose(linear(edit, rows, weights, layer.bias, node.name), order)
    return None


def _sink_further(edit: Editor, node: ir.Node, order: list[int]) -> ir.Value | None:
    kind, keeps_rank = node.op_type, rank(node.outputs[0]) == len(order)
    if kind in _REDUCTIONS:
        return _reduction(edit, node, order)
    if kind in ("Squeeze", "Unsqueeze"):
        return _with_other_axes(edit, node, order)
    if kind not in (*_ALONG_AN_AXIS, "Slice", "Tile", "Expand") or not keeps_rank:
        return None
    inputs: list[object] = [_before(edit, operand(node), order), *node.inputs[1:]]
    if kind == "Concat":
        inputs[1:] = [_before(edit, x, order) for x in node.inputs[1:] if x]
    if kind in _ALONG_AN_AXIS:
        return _again(
            edit, node, inputs, order, axis=order[attribute(node, "axis", _ALONG_AN_AXIS[kind])]
        )
    if kind == "Slice" and (axes := axes_of(node, 3)):
        inputs[3] = [order[axis] for axis in axes]
    elif kind != "Slice" and dims(operand(node, 1)) == [len(order)]:
        inputs[1] = edit.op("Gather", operand(node, 1), np.argsort(order))
    else:
        return None
    return _again(edit, node, inputs, order)


def _again(
    edit: Editor, node: ir.Node, inputs: list[Any], order: list[int], **changes: Any
) -> ir.Value:
    """The node on other inputs, and then the Transpose."""
    output = node.outputs[0]
    result = (output.dtype, [dims(output)[axis] for axis in np.argsort(order)])
    (value,) = edit.node(
        node.op_type, inputs, [result], name=node.name, **attributes(node) | changes
    )
    return edit.transpose(value, order)


def _reduction(edit: Editor, node: ir.Node, order: list[int]) -> ir.Value | None:
    if not (axes := axes_of(node)):
        return None
    reduced, keeps = [order[axis] for axis in axes], attribute(node, "keepdims", 1)
    left = [axis for axis in range(len(order)) if keeps or axis not in reduced]
    after = [left.index(axis) for axis in order if axis in left]
    return _again(edit, node, [_before(edit, operand(node), order), reduced], after)


def _with_other_axes(edit: Editor, node: ir.Node, order: list[int]) -> ir.Value | None:
    """A Squeeze or an Unsqueeze behind the channels, which stay last."""
    axes, last = axes_of(node), rank(node.outputs[0]) - 1
    if not axes or moved_axis(node, 1) != 1 or min(axes) < 2 or order[2:] != sorted(order[2:]):
        return None
    inputs = [_before(edit, operand(node), order), [axis - 1 for axis in axes]]
    return _again(edit, node, inputs, [0, last, *range(1, last)])


def _untransposed(edit: Editor, value: ir.Value, order: list[int]) -> ir.Value | np.ndarray:
    array = constant(value)
    if array is None:
        return _before(edit, value, order)
    if array.size == 1:
        return value
    moved = array.reshape((1,) * (len(order) - array.ndim) + array.shape).transpose(
        np.argsort(order)
    )
    while moved.shape[0] == 1:
        moved = moved[0]
    return moved
