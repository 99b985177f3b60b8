"""Removes the views that change nothing, which torch leaves around indexing and copies.

x[:, :], a Reshape or Expand to the same shape     ->  x
a Reshape that only adds axes of one               ->  Unsqueeze
Cast(Cast(a search's indices, int32), int64)       ->  those indices
"""

import itertools

import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.nodes import constant_input, dims, is_op, operand, producer, rank, schema_of
from edge3d.graph.sizes import has_named_sizes, is_integer_cast

_ANY_END = 2**31 - 1


def drop_plain_views(edit: Editor) -> None:
    for node in list(edit.graph):
        if not is_op(node, "Slice", "Reshape", "Expand", "Cast"):
            continue
        x, output = operand(node), node.outputs[0]
        if is_op(node, "Cast"):
            plain = _before_narrowing(x) if output.dtype == ir.DataType.INT64 else None
        elif is_op(node, "Slice"):
            plain = x if _takes_all(node) else None
        elif not (has_named_sizes(x) and has_named_sizes(output)):
            continue
        elif dims(x) == dims(output):
            plain = x
        else:
            axes = _added_axes(x, output) if is_op(node, "Reshape") else None
            plain = edit.op("Unsqueeze", x, axes, shape=dims(output)) if axes else None
        if plain:
            replace(output, plain)
            edit.changed(node, "moves no data")


def _takes_all(cut: ir.Node) -> bool:
    starts, ends = constant_input(cut, 1), constant_input(cut, 2)
    steps = constant_input(cut, 4) if any(cut.inputs[4:]) else 1
    if starts is None or ends is None or steps is None:
        return False
    return bool(((starts == 0) & (ends >= _ANY_END) & (steps == 1)).all())


def _added_axes(x: ir.Value, output: ir.Value) -> list[int] | None:
    ones = [axis for axis, size in enumerate(dims(output)) if size == 1]
    for axes in itertools.combinations(ones, max(rank(output) - rank(x), 0)):
        if [size for axis, size in enumerate(dims(output)) if axis not in axes] == dims(x):
            return list(axes)
    return None


def _before_narrowing(narrow: ir.Value) -> ir.Value | None:
    cast = producer(narrow, "Cast")
    if not cast or not is_integer_cast(cast):
        return None
    indices, schema = operand(cast), schema_of(operand(cast).producer())
    fits = schema and (schema.gives_neighbours or schema.gives_samples) and indices.index() == 0
    return indices if fits else None
