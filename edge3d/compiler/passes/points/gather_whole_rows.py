"""Indexing that takes all of a point's channels at once, in the forms that torch exports.

GatherElements(x, Expand(indices along the channels))  ->  GatherND(x's rows, indices)
Transpose(GatherND(Transpose(x), one list))            ->  Gather(x, that list)
"""

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.layers import gather_rows
from edge3d.graph.nodes import (
    attribute,
    axes_of,
    dims,
    nodes,
    only_user,
    operand,
    permutation,
    producer,
    rank,
)
from edge3d.graph.sizes import before_repeating, has_named_sizes


def gather_whole_rows(edit: Editor) -> None:
    for gather in nodes(edit.model, "GatherElements"):
        _by_elements(edit, gather)
    for gather in nodes(edit.model, "GatherND"):
        _by_one_list(edit, gather)


def _by_elements(edit: Editor, gather: ir.Node) -> None:
    x, narrow = (before_repeating(operand(gather, index)) for index in (0, 1))
    output, whole = gather.outputs[0], dims(operand(gather))
    if not all(map(has_named_sizes, (x, narrow, output))) or rank(x) not in (3, 4):
        return
    # Channel-first code may keep a last axis, of one or of copies, for each query's neighbours.
    axis, last = attribute(gather, "axis", 0) % rank(x), rank(x) - 1
    if (
        axis not in (1, 2)
        or dims(x)[:3] != whole[:3]
        or (last == 3 and (axis, dims(x)[3]) != (2, 1))
    ):
        return
    channel_axis, wanted = 3 - axis, dims(output)
    if (wanted[0], wanted[channel_axis]) != (whole[0], whole[channel_axis]):
        return
    if dims(narrow) != [1 if i == channel_axis else size for i, size in enumerate(wanted)]:
        return
    rows = edit.transpose(_without_axis(edit, x, 3) if last == 3 else x, [0, axis, channel_axis])
    indices, wide = _without_axis(edit, narrow, channel_axis), ir.DataType.INT64
    indices = indices if indices.dtype == wide else edit.op("Cast", indices, dtype=wide, to=wide)
    taken = gather_rows(edit, rows, indices)
    replace(output, taken if axis == 1 else edit.transpose(taken, [0, last, *range(1, last)]))
    edit.changed(gather, "takes whole rows")


def _without_axis(edit: Editor, x: ir.Value, axis: int) -> ir.Value:
    if (widen := producer(x, "Unsqueeze")) and axes_of(widen) == [axis]:
        return operand(widen)
    return edit.op("Squeeze", x, [axis], shape=dims(x)[:axis] + dims(x)[axis + 1 :])


def _by_one_list(edit: Editor, gather: ir.Node) -> None:
    before, column = operand(gather).producer(), producer(gather.inputs[1], "Unsqueeze")
    order, after = permutation(before), only_user(gather.outputs[0])
    if not (before and column and order and after) or attribute(gather, "batch_dims"):
        return
    is_list = rank(operand(column)) == 1 and axes_of(column) == [1]
    if is_list and permutation(after) == np.argsort(order).tolist():
        x, output = operand(before), after.outputs[0]
        replace(output, edit.op("Gather", x, operand(column), shape=dims(output), axis=order[0]))
        edit.changed(gather, "takes the same points of each cloud")
