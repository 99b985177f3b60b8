"""Whether padding a cloud with absent rows changes any of a graph's results.

The padded axis is followed from the input. It may pass through operators that treat each row
alone, and must end in a graph output or in an operator that declares that it ignores absent rows.
"""

from typing import NamedTuple

import onnx_ir as ir

from edge3d.graph.edges import gathered_rows
from edge3d.graph.nodes import (
    attribute,
    attributes,
    dims,
    is_op,
    moved_axis,
    operand,
    producer,
    rank,
    schema_of,
    sliced_range,
    users,
)
from edge3d.ops import native

_ELEMENTWISE = (
    *("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Sqrt", "Relu", "Cast", "Identity", "Where"),
    *("IsNaN", "IsInf", "Not", "And", "Or", "Equal", "Less", "Greater"),
)


class _Padded(NamedTuple):
    axis: int
    is_absent: bool  # Whether the padding is still marked as absent, or holds other values.


def ignores_absent_rows(graph: ir.Graph, cloud: ir.Value, point_axis: int) -> bool:
    padded = {cloud: _Padded(point_axis, is_absent=True)}
    for node in graph:
        given = {i: padded[x] for i, x in enumerate(node.inputs) if x is not None and x in padded}
        if given:
            outputs = _padded_outputs(node, given)
            if outputs is None:
                return False
            padded |= outputs
    # The body of a loop or a branch is not followed.
    return all(node.graph is graph for value in padded for node in users(value))


def _padded_outputs(node: ir.Node, given: dict[int, _Padded]) -> dict[ir.Value, _Padded] | None:
    """None if the padding could reach another row's result."""
    if schema := schema_of(node):
        if any(i not in schema.clouds or x != (1, True) for i, x in given.items()):
            return None
        rules = native.kernel(schema.name, attributes(node)).output_rules
        if any(x.input in given and x.divide != 1 for rule in rules for x in rule.extents):
            return None  # How many it samples follows the count, padding included.
        return {
            output: _Padded(axis, schema.gives_coordinates)
            for output, rule in zip(node.outputs, rules, strict=True)
            for axis, extent in enumerate(rule.extents)
            if extent.input in given and extent.axis == 1
        }
    output, (first, *others) = node.outputs[0], given.values()
    if (axis := moved_axis(node, first.axis)) is not None:
        return {output: _Padded(axis, first.is_absent and node.op_type == "Transpose")}
    if given.keys() == {0} and first.axis == 1 and sliced_range(node, 2):  # Some of the fields.
        return {output: first}
    if is_op(node, "Shape"):
        axes = range(rank(node.inputs[0] or output))[
            attribute(node, "start") : attribute(node, "end")
        ]
        return None if first.axis in axes else {}
    if (gathered := gathered_rows(output)) and given.keys() == {0} and first.axis == 1:
        indices = gathered[1]
        while view := producer(indices, "Flatten", "Reshape", "Squeeze"):
            indices = operand(view)
        return {} if schema_of(indices.producer()) else None  # A search picks no absent row.
    looks_up = is_op(node, "GatherElements") and attribute(node, "axis") == first.axis
    if (looks_up and given.keys() == {1}) or (
        is_op(node, *_ELEMENTWISE)
        and all(x.axis == first.axis for x in others)
        and all(
            _broadcasts_by_row(node, i, i in given, first.axis) for i in range(len(node.inputs))
        )
    ):
        return {output: _Padded(first.axis, is_absent=False)}
    return None


def _broadcasts_by_row(node: ir.Node, index: int, is_padded: bool, axis: int) -> bool:
    value, output_rank = node.inputs[index], rank(node.outputs[0])
    if value is None or value.shape is None or not output_rank:
        return False
    if is_padded:
        return rank(value) == output_rank
    return ([1] * (output_rank - rank(value)) + dims(value))[axis] == 1
