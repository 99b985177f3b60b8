"""For the native back end: standard operators -> the kernels of plugins/native/ops.

Those work on the items of a batch, so every axis but the first must have a fixed size. Truth values
become floats, 0 or 1. The back end refuses a graph in which any standard operator is left.
"""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.errors import Error
from edge3d.graph.channelwise import per_channel
from edge3d.graph.float_layers import FloatLayer
from edge3d.graph.nodes import (
    OBSTACLE,
    attribute,
    axes_of,
    constant,
    constant_input,
    dims,
    is_op,
    nodes,
    only_user,
    operand,
    permutation,
    producer,
    rank,
)
from edge3d.ops.edge_conv import PANEL, kernel_layer

_FLOAT, _BOOL = ir.DataType.FLOAT, ir.DataType.BOOL

# As in plugins/native/ops/item_map/operator.cpp.
_Function = enum.IntEnum(
    "_Function",
    "COPY IS_NAN IS_INFINITE ADD SUBTRACT MULTIPLY DIVIDE MAXIMUM IS_GREATER SELECT",
    start=0,
)
_FUNCTIONS = {
    "Cast": _Function.COPY,
    "IsNaN": _Function.IS_NAN,
    "IsInf": _Function.IS_INFINITE,
    "Add": _Function.ADD,
    "Sub": _Function.SUBTRACT,
    "Mul": _Function.MULTIPLY,
    "And": _Function.MULTIPLY,
    "Div": _Function.DIVIDE,
    "Or": _Function.MAXIMUM,
    "Relu": _Function.MAXIMUM,
    "Greater": _Function.IS_GREATER,
    "Where": _Function.SELECT,
}
_ALONG_BATCH = "it works across the batch"

# The value that is replaced, and what replaces it.
_Rewrite = tuple[ir.Value, ir.Value]


def item_kernels(edit: Editor) -> None:
    if edit.target.backend != "native":
        return
    for node in nodes(edit.model, *_REWRITES):
        try:
            _require(
                node.outputs[0].dtype != _BOOL or not node.outputs[0].is_graph_output(),
                "it gives the graph an output of truth values",
            )
            old, new = _REWRITES[node.op_type](edit, node)
        except Error as obstacle:
            node.meta[OBSTACLE] = str(obstacle)
            edit.declined(node, str(obstacle))
            continue
        new.shape = old.shape
        replace(old, new)
        edit.changed(node, "runs on edge3d's kernel")


def _require(condition: object, obstacle: str) -> None:
    if not condition:
        raise Error(obstacle)


def _item_shape(value: ir.Value) -> list[int]:
    is_fixed = rank(value) > 0 and all(isinstance(size, int) for size in dims(value)[1:])
    _require(is_fixed, "it has no batch, or a free axis besides")
    return dims(value)[1:]


def _kernel(
    edit: Editor,
    op_type: str,
    node: ir.Node,
    inputs: Sequence[ir.Value],
    shape: list[int],
    dtype: ir.DataType | None,
    **settings: Any,
) -> ir.Value:
    types = [*(x.dtype for x in inputs), _FLOAT if dtype == _BOOL else dtype]
    return edit.kernel(
        op_type,
        *inputs,
        name=node.name,
        types=[int(x or 0) for x in types],
        ranks=[*map(rank, inputs)],
        sizes=[math.prod(_item_shape(x)) for x in inputs],
        shape=shape,
        **settings,
    )[0]


def _making_output(
    edit: Editor, op_type: str, node: ir.Node, inputs: Sequence[ir.Value], **settings: Any
) -> _Rewrite:
    output = node.outputs[0]
    shape = _item_shape(output)
    return output, _kernel(edit, op_type, node, inputs, shape, output.dtype, **settings)


@dataclass
class _View:
    """How ItemMap reads an operand's item."""

    value: ir.Value
    strides: list[int]
    start: int = 0

    @classmethod
    def of(cls, value: ir.Value) -> "_View":
        """An axis of one is broadcast."""
        shape = _item_shape(value)
        return cls(value, [math.prod(shape[i + 1 :]) * (shape[i] > 1) for i in range(len(shape))])


def _map_settings(function: int, views: Sequence[_View]) -> dict[str, Any]:
    strides = [stride for view in views for stride in view.strides]
    return {"function": int(function), "starts": [x.start for x in views], "strides": strides}


def _copy(edit: Editor, node: ir.Node, view: _View, batch: ir.Value | None = None) -> _Rewrite:
    settings = _map_settings(_Function.COPY, [view])
    return _making_output(edit, "ItemMap", node, [batch or view.value, view.value], **settings)


def _broadcast(edit: Editor, value: ir.Value, output: ir.Value) -> _View:
    array = constant(value)
    if array is not None:
        array = array.reshape([1] * (rank(output) - array.ndim) + [*array.shape])
        value = edit.constant(array.astype(np.float32) if array.dtype == bool else array)
    _require(rank(value) == rank(output), _ALONG_BATCH)
    return _View.of(value)


def _elementwise(edit: Editor, node: ir.Node) -> _Rewrite:
    output, operands = node.outputs[0], [operand(node, i) for i in range(len(node.inputs))]
    _require(node.op_type != "Cast" or output.dtype != _BOOL, "it casts to truth values")
    signs = [attribute(node, name, 1) for name in ("detect_negative", "detect_positive")]
    _require(all(signs), "it finds only one of the infinities")
    if node.op_type == "Relu":
        operands.append(edit.constant(np.zeros((), np.float32)))
    views = [_broadcast(edit, x, output) for x in operands]
    values = [view.value for view in views]
    batch = max(values, key=lambda x: dims(x)[0] != 1)
    settings = _map_settings(_FUNCTIONS[node.op_type], views)
    return _making_output(edit, "ItemMap", node, [batch, *values], **settings)


def _expand(edit: Editor, node: ir.Node) -> _Rewrite:
    """A constant, once for each item of another tensor."""
    view, shape = (
        _broadcast(edit, operand(node), node.outputs[0]),
        producer(node.inputs[1], "Shape"),
    )
    if shape is None or attribute(shape, "start") or dims(view.value)[0] != 1:
        raise Error(_ALONG_BATCH)
    _require(dims(shape.outputs[0]) == [rank(node.outputs[0])], _ALONG_BATCH)
    return _copy(edit, node, view, operand(shape))


def _slice(edit: Editor, node: ir.Node) -> _Rewrite:
    view, axes = _View.of(operand(node)), axes_of(node, 3)
    starts = constant_input(node, 1)
    steps = constant_input(node, 4) if len(node.inputs) > 4 else np.ones(len(axes or []), int)
    if not axes or 0 in axes or starts is None or steps is None or (steps < 1).any():
        raise Error("it does not step forwards through fixed axes from a fixed start")
    for axis, start, step in zip(axes, starts.tolist(), steps.tolist(), strict=True):
        view.start += range(dims(view.value)[axis])[start:].start * view.strides[axis - 1]
        view.strides[axis - 1] *= step
    return _copy(edit, node, view)


def _transpose(edit: Editor, node: ir.Node) -> _Rewrite:
    view, (first, *order) = _View.of(operand(node)), permutation(node) or [1]
    _require(first == 0, _ALONG_BATCH)
    return _copy(edit, node, _View(view.value, [view.strides[axis - 1] for axis in order]))


def _view(edit: Editor, node: ir.Node) -> _Rewrite:
    return _making_output(edit, "ItemView", node, [operand(node)])


def _concat(edit: Editor, node: ir.Node) -> _Rewrite:
    shape = _item_shape(node.outputs[0])
    axis = attribute(node, "axis") % (1 + len(shape))
    _require(axis, _ALONG_BATCH)
    parts = [operand(node, i) for i in range(len(node.inputs))]
    return _making_output(edit, "ItemJoin", node, parts, rows=math.prod(shape[: axis - 1]))


def _gather(edit: Editor, node: ir.Node) -> _Rewrite:
    table, indices = operand(node), operand(node, 1)
    if node.op_type == "GatherND":
        takes_rows = attribute(node, "batch_dims") == 1 and _item_shape(indices)[-1:] == [1]
    else:
        is_along_rows = rank(table) == 2 and attribute(node, "axis") in (1, -1)
        takes_rows = is_along_rows and dims(table)[:1] == dims(indices)[:1]
    _require(takes_rows, "it takes something other than rows of each item")
    return _making_output(edit, "ItemGather", node, [table, indices])


def _reduce(edit: Editor, node: ir.Node) -> _Rewrite:
    shape = _item_shape(operand(node))
    is_sum = node.op_type == "ReduceSum"
    axes = axes_of(node) if is_sum else [attribute(node, "axis", 0) % (1 + len(shape))]
    if not axes or len(axes) > 1 or axes[0] == 0:
        raise Error("the kernel takes one axis, and not the first")
    _require(not attribute(node, "select_last_index"), "it wants the last of the greatest")
    step = math.prod(shape[axes[0] :])
    return _making_output(edit, "ItemReduce", node, [operand(node)], step=step)


def _dense(edit: Editor, node: ir.Node) -> _Rewrite:
    """With the bias and the ReLU that follow it."""
    layer = FloatLayer.of(node)
    if layer is None:
        return _product_of_variables(edit, node)
    output, bias, user = layer.output, layer.bias, only_user(layer.output)
    if user and is_op(user, "Add") and rank(user.outputs[0]) == rank(output):
        term = constant_input(user, 1 if user.inputs[0] is output else 0)
        if term is not None and (shift := per_channel(term, output, layer.axis)) is not None:
            output, bias = user.outputs[0], bias + shift
    user = only_user(output)
    has_relu = is_op(user, "Relu")
    output = user.outputs[0] if user and has_relu else output
    panels, bias = kernel_layer(layer.weights, bias, PANEL)
    inputs = [layer.input, edit.constant(panels[None]), edit.constant(bias[None])]
    shape = _item_shape(output)
    return output, _kernel(edit, "Dense", node, inputs, shape, output.dtype, relu=int(has_relu))


def _product_of_variables(edit: Editor, node: ir.Node) -> _Rewrite:
    """[batch, ..., rows, channels] x [batch, ..., channels, width]"""
    rows, weights = operand(node), operand(node, 1)
    is_plain = node.op_type == "MatMul" and 2 < rank(rows) == rank(weights)
    _require(is_plain and dims(rows)[:-2] == dims(weights)[:-2], "it broadcasts its matrices")
    *groups, channels, width = _item_shape(weights)
    _require(width % PANEL == 0, f"its width is not a multiple of {PANEL}")
    shape = [math.prod(groups), width // PANEL, channels, PANEL]
    settings = _map_settings(_Function.COPY, [_View(weights, [channels * width, PANEL, width, 1])])
    panels = _kernel(edit, "ItemMap", node, [weights, weights], shape, _FLOAT, **settings)
    no_bias = edit.constant(np.zeros((1, width), np.float32))
    return _making_output(edit, "Dense", node, [rows, panels, no_bias], relu=0)


_REWRITES: dict[str, Callable[[Editor, ir.Node], _Rewrite]] = {
    **dict.fromkeys(_FUNCTIONS, _elementwise),
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), _view),
    **dict.fromkeys(("GatherND", "GatherElements"), _gather),
    **dict.fromkeys(("ReduceSum", "ArgMax"), _reduce),
    **dict.fromkeys(("MatMul", "Gemm"), _dense),
    "Expand": _expand,
    "Slice": _slice,
    "Transpose": _transpose,
    "Concat": _concat,
}
