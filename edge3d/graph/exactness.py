"""Whether rounding can change any of a graph's signs or neighbours."""

import onnx_ir as ir

from edge3d.graph.binary_layers import binary_layers, largest_sum
from edge3d.graph.channelwise import sign_source
from edge3d.graph.nodes import is_occupancy, nodes, operand, producer, rank, schema_of
from edge3d.graph.sign_paths import find_sign_input, trace

# In `model.meta`: a pass has made exact a choice that the source model left to rounding.
HAD_NEAR_TIES = "edge3d.had_near_ties"


def is_exact(model: ir.Model) -> bool:
    if model.meta.get(HAD_NEAR_TIES) or any(map(_is_inexact_search, model.graph)):
        return False
    signs = [(layer.input, layer.axis) for layer in binary_layers(model)]
    for where in nodes(model, "Where"):
        if (x := sign_source(where.outputs[0])) is not None and rank(x) > 1:
            signs.append((x, 1))
    for value, axis in signs:
        found = find_sign_input(value, axis, may_flatten=True)
        source = trace(found.preactivation, found.axis, unshared=False).source
        if not (source.is_graph_input() or is_occupancy(source) or largest_sum(source)):
            return False
    return True


def _is_inexact_search(node: ir.Node) -> bool:
    schema = schema_of(node)
    if schema is None or not schema.gives_neighbours:
        return False
    points = operand(node)
    while view := producer(points, "Transpose", "Slice", "GatherND"):
        points = operand(view)
    is_learnt = not points.is_graph_input() and schema_of(points.producer()) is None
    return schema.rounds or is_learnt
