"""Reading the nodes and values of an onnx-ir graph."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from edge3d.ops.schema import DOMAIN, SCHEMAS, Schema

OBSTACLE = "edge3d.obstacle"  # In a node's `meta`: why the kernel for its kind cannot run it.


def is_op(node: ir.Node | None, *op_types: str, domain: str = "") -> bool:
    return node is not None and node.domain == domain and node.op_type in op_types


def producer(value: ir.Value | None, *op_types: str, domain: str = "") -> ir.Node | None:
    """The node that makes `value`, if it is one of these."""
    node = value.producer() if value is not None else None
    return node if is_op(node, *op_types, domain=domain) else None


def nodes(model: ir.Model, *op_types: str, domain: str = "") -> Iterator[ir.Node]:
    """The main graph's nodes of these types, safe to iterate while the graph grows."""
    return iter([node for node in model.graph if is_op(node, *op_types, domain=domain)])


def operand(node: ir.Node, index: int = 0) -> ir.Value:
    value = node.inputs[index]
    if value is None:
        raise ValueError(f"node {node.name} lacks input {index}")
    return value


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    if name not in node.attributes:
        return default
    value = node.attributes[name].value
    return list(value) if isinstance(value, tuple) else value


def attributes(node: ir.Node) -> dict[str, Any]:
    return {name: attribute(node, name) for name in node.attributes}


def constant(value: ir.Value | None) -> np.ndarray | None:
    """A constant's array. One that is cast down from float64 comes back in full precision."""
    if value is None or value.is_graph_input():
        return None
    if cast := producer(value, "Cast"):
        wide = constant(cast.inputs[0])
        is_narrowing = wide is not None and wide.dtype == np.float64
        return wide if is_narrowing and attribute(cast, "to") == ir.DataType.FLOAT else None
    tensor = ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def constant_input(node: ir.Node, index: int) -> np.ndarray | None:
    return constant(node.inputs[index]) if index < len(node.inputs) else None


def axes_of(node: ir.Node, index: int = 1) -> list[int] | None:
    """A node's constant `axes` input, counted from the front."""
    axes = constant_input(node, index)
    axis_count = rank(node.outputs[0] if node.op_type == "Unsqueeze" else operand(node))
    return None if axes is None or not axis_count else [int(a) % axis_count for a in axes.flat]


def sliced_range(node: ir.Node, axis: int) -> range | None:
    """What a Slice keeps of an axis of fixed size, if it cuts no other."""
    if not is_op(node, "Slice") or axes_of(node, 3) != [axis]:
        return None
    size, bounds = dims(operand(node))[axis], [constant_input(node, i) for i in (1, 2)]
    bounds.append(constant_input(node, 4) if len(node.inputs) > 4 else np.ones(1))
    if not isinstance(size, int) or any(x is None for x in bounds):
        return None
    return range(size)[slice(*(int(x.item()) for x in bounds if x is not None))]


def permutation(node: ir.Node | None) -> list[int] | None:
    """A Transpose's order of axes."""
    if node is None or not is_op(node, "Transpose") or not rank(operand(node)):
        return None
    return attribute(node, "perm") or list(range(rank(operand(node))))[::-1]


def moved_axis(node: ir.Node, axis: int) -> int | None:
    """Where a Transpose, Squeeze or Unsqueeze puts an axis of its input."""
    if order := permutation(node):
        return order.index(axis)
    if is_op(node, "Squeeze") and (axes := axes_of(node)) and axis not in axes:
        return axis - sum(other < axis for other in axes)
    if is_op(node, "Unsqueeze") and (axes := axes_of(node)):
        return [kept for kept in range(rank(node.outputs[0])) if kept not in axes][axis]
    return None


def dims(value: ir.Value) -> list[Any]:
    return list(value.shape) if value.shape is not None else []


def rank(value: ir.Value) -> int:
    """Zero when it is unknown."""
    return len(dims(value))


def users(value: ir.Value) -> Sequence[ir.Node]:
    return value.consumers()


def has_one_user(value: ir.Value) -> bool:
    """Whether one node alone uses `value`, so that a rewrite may take it away."""
    return len(value.consumers()) == 1 and not value.is_graph_output()


def only_user(value: ir.Value) -> ir.Node | None:
    return users(value)[0] if has_one_user(value) else None


def is_used(value: ir.Value) -> bool:
    return bool(value.consumers()) or value.is_graph_output()


def schema_of(node: ir.Node | None) -> Schema | None:
    """The declaration of a portable edge3d node."""
    return SCHEMAS.get(node.op_type) if node is not None and node.domain == DOMAIN else None


def is_occupancy(value: ir.Value) -> bool:
    """Whether `value` is a voxeliser's grid of 0 and 1."""
    schema = schema_of(value.producer())
    return schema is not None and schema.gives_occupancy


def varying_values(graph: ir.Graph) -> set[ir.Value]:
    """Those that depend on an input's data, and not merely on its shape."""
    varying = {value for value in graph.inputs if not value.is_initializer()}
    for node in graph:
        if not is_op(node, "Shape", "Size") and varying.intersection(node.inputs):
            varying.update(node.outputs)
    return varying


def serialize(model: ir.Model) -> bytes:
    return ir.to_proto(model).SerializeToString()
