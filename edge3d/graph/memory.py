"""How much memory a graph needs."""

import math
from collections.abc import Mapping, Sequence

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


def largest_tensor(graph: ir.Graph, shapes: Mapping[str, Sequence[int]]) -> int:
    """In elements, for inputs of these shapes. A size that does not follow from theirs is taken to
    be the batch on the first axis, and their longest side on any other."""
    known = {
        str(name): size
        for value in graph.inputs
        for name, size in zip(dims(value), shapes.get(value.name or "", ()), strict=False)
    }
    batch = max((shape[0] for shape in shapes.values()), default=1)
    longest = max((size for shape in shapes.values() for size in shape), default=1)

    def side(axis: int, size: int | ir.SymbolicDim) -> int:
        found = size if isinstance(size, int) else known.get(str(size)) or size.evaluate(known)
        return found if isinstance(found, int) else longest if axis else batch

    distinct = {tuple(dims(value)) for node in graph for value in node.outputs}
    return max((math.prod(side(*pair) for pair in enumerate(x)) for x in distinct), default=0)


def _size(value: ir.Value) -> int:
    count = math.prod(size for size in dims(value) if isinstance(size, int))
    return int(count * value.dtype.itemsize) if value.dtype else 0
