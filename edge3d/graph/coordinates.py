"""Which values of a graph hold coordinates, and so cannot be rounded to a few bits."""

import onnx_ir as ir

from edge3d.graph.binary_layers import BinaryLayer
from edge3d.graph.float_layers import FloatLayer
from edge3d.graph.nodes import is_op, rank, schema_of, varying_values


def coordinate_values(graph: ir.Graph) -> set[ir.Value]:
    """Clouds, what is made from them alone, and whatever those are concatenated with.

    A feature that is only weighted by a distance, as in an interpolation, is still a feature.
    """
    found = {value for value in graph.inputs if rank(value) == 3}
    varying = varying_values(graph)
    for node in graph:
        floats = [x for x in node.inputs if x in varying and x.dtype == ir.DataType.FLOAT]
        holds = [x in found for x in floats]
        if schema := schema_of(node):
            passes_on = schema.gives_coordinates or schema.gives_neighbours
        elif node.domain or FloatLayer.of(node) or BinaryLayer.making(node.outputs[0]):
            passes_on = False
        else:
            passes_on = any(holds) and (all(holds) or is_op(node, "Concat"))
        if passes_on:
            found.update(node.outputs)
    return found
