"""Reading and growing an onnx-ir graph."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from edge3d.ops.dispatch import DOMAIN, OPSET

Dim = int | str | ir.SymbolicDim | None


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


def permutation(node: ir.Node | None) -> list[int] | None:
    """A Transpose's order of axes."""
    if node is None or not is_op(node, "Transpose") or not rank(operand(node)):
        return None
    return attribute(node, "perm") or list(range(rank(operand(node))))[::-1]


def dims(value: ir.Value) -> list[Any]:
    return list(value.shape) if value.shape is not None else []


def rank(value: ir.Value) -> int:
    """Zero when it is unknown."""
    return len(dims(value))


def users(value: ir.Value) -> Sequence[ir.Node]:
    return value.consumers()


def is_private(value: ir.Value) -> bool:
    """Whether one node alone uses `value`, so that a rewrite may take it away."""
    return len(value.consumers()) == 1 and not value.is_graph_output()


def along_axis(values: np.ndarray, axis: int, axis_count: int) -> np.ndarray:
    """Shapes [channels] to broadcast along one axis of a tensor."""
    return values.reshape(-1, *[1] * (axis_count - 1 - axis))


class Emitter:
    """Appends nodes to a model's graph. `tidy` puts them in order afterwards."""

    def __init__(self, model: ir.Model) -> None:
        self.graph = model.graph
        self._names = (f"edge3d_{number}" for number in itertools.count())
        self._taken = set(ir.convenience.create_value_mapping(model.graph))

    def _fresh_name(self) -> str:
        return next(name for name in self._names if name not in self._taken)

    def constant(self, array: np.ndarray | Sequence[int]) -> ir.Value:
        """A list of ints becomes int64, and float64 becomes float32."""
        array = np.asarray(array, None if isinstance(array, np.ndarray) else np.int64)
        array = array.astype(np.float32 if array.dtype == np.float64 else array.dtype, order="C")
        name = self._fresh_name()
        tensor = ir.tensor(array, name=name)
        value = ir.val(name, tensor.dtype, array.shape, const_value=tensor)
        self.graph.register_initializer(value)
        return value

    def node(
        self,
        op_type: str,
        inputs: Iterable[Any],
        outputs: Iterable[tuple[ir.DataType | None, Sequence[Dim] | None]],
        *,
        domain: str = "",
        name: str | None = None,
        **attributes: Any,
    ) -> Sequence[ir.Value]:
        """Inputs that are arrays or lists become constants."""
        values = [x if x is None or isinstance(x, ir.Value) else self.constant(x) for x in inputs]
        results = [ir.val(self._fresh_name(), dtype, shape) for dtype, shape in outputs]  # type: ignore[arg-type]
        given = {key: value for key, value in attributes.items() if value not in (None, [])}
        self.graph.append(
            ir.node(op_type, values, given, domain=domain, outputs=results, name=name)
        )
        if domain == DOMAIN:
            self.graph.opset_imports[DOMAIN] = OPSET
        return results

    def op(
        self,
        op_type: str,
        first: ir.Value,
        /,
        *others: Any,
        shape: Sequence[Dim] | None = None,
        dtype: ir.DataType | None = None,
        **options: Any,
    ) -> ir.Value:
        """One output, of the first input's type and shape unless they are given."""
        shape = shape if shape is not None or first.shape is None else dims(first)
        return self.node(op_type, [first, *others], [(dtype or first.dtype, shape)], **options)[0]

    def repeat(
        self, node: ir.Node, first: ir.Value, shape: Sequence[Dim] | None = None
    ) -> ir.Value:
        """Applies `node` again, to another first input."""
        return self.op(
            node.op_type,
            first,
            *node.inputs[1:],
            shape=shape or dims(node.outputs[0]),
            domain=node.domain,
            name=node.name,
            **attributes(node),
        )

    def transpose(self, x: ir.Value, order: list[int]) -> ir.Value:
        if order == sorted(order):
            return x
        return self.op("Transpose", x, shape=[dims(x)[axis] for axis in order], perm=order)

    def affine(self, x: ir.Value, axis: int, scale: np.ndarray, shift: np.ndarray) -> ir.Value:
        """x * scale + shift along one axis, leaving out a part that changes nothing."""
        if np.any(scale != 1):
            x = self.op("Mul", x, along_axis(scale.astype(np.float32), axis, rank(x)))
        if np.any(shift != 0):
            x = self.op("Add", x, along_axis(shift.astype(np.float32), axis, rank(x)))
        return x


def replace(old: ir.Value, new: ir.Value) -> None:
    """Points every use of `old` at `new`. A graph output keeps its name."""
    for node, index in list(old.uses()):
        node.replace_input_with(index, new)
    if not old.is_graph_output():
        return
    graph = old.graph
    assert isinstance(graph, ir.Graph)
    output = ir.val(old.name, type=old.type, shape=old.shape)
    old.name = f"{old.name}_replaced"
    graph.append(ir.node("Identity", [new], outputs=[output]))
    old.replace_all_uses_with(output, replace_graph_outputs=True)


def tidy(model: ir.Model) -> None:
    """Sorts the graph and drops what nothing uses."""
    model.graph.sort()
    common.IdentityEliminationPass()(model)
    common.RemoveUnusedNodesPass()(model)
    common.RemoveUnusedFunctionsPass()(model)
    common.NameFixPass()(model)
