"""How much memory a graph needs."""

import math

import onnx_ir as ir

from edge3d.graph.nodes import dims, is_op, users

_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


def weight_bytes(graph: ir.Graph) -> int:
    return sum(x.const_value.nbytes for x in graph.initializers.values() if x.const_value)


def activation_bytes(graph: ir.Graph) -> int:
    """The most that tensors between nodes hold at once, with every free axis at one.

    An activation or a view that can overwrite its input counts as doing so.
    """
    order = {node: index for index, node in enumerate(graph)}
    alive: dict[ir.Value, int] = {}
    peak = 0
    for node, index in order.items():
        ending = [x for x in alive if all(order.get(user, 0) <= index for user in users(x))]
        made = {x: _size(x) for x in node.outputs if not x.is_graph_output()}
        reused = sum(alive[x] for x in ending) if is_op(node, "Relu", "Add", *_VIEWS) else 0
        peak = max(peak, sum(alive.values()) + max(sum(made.values()) - reused, 0))
        alive = {x: size for x, size in (alive | made).items() if x not in ending}
    return peak


def _size(value: ir.Value) -> int:
    count = math.prod(size for size in dims(value) if isinstance(size, int))
    return int(count * value.dtype.itemsize) if value.dtype else 0
