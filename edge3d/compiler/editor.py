"""Changing an onnx-ir graph, and saying what was changed."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from edge3d.compiler.target import PORTABLE, Target
from edge3d.graph.nodes import attributes, dims, rank
from edge3d.ops import native
from edge3d.ops.schema import DOMAIN, OPSET

Dim = int | str | ir.SymbolicDim | None


@dataclass(frozen=True)
class Remark:
    """What a pass did to a node, or why it left a near match alone."""

    node: str
    is_change: bool
    text: str


class Editor:
    """One pass's hold on a model. New nodes are appended, and `tidy` then puts them in order."""

    def __init__(self, model: ir.Model, target: Target = PORTABLE) -> None:
        self.model, self.graph, self.target = model, model.graph, target
        self.remarks: list[Remark] = []
        self._names = (f"edge3d_{number}" for number in itertools.count())

    @functools.cached_property
    def _taken(self) -> set[str]:
        return set(ir.convenience.create_value_mapping(self.graph))

    def changed(self, node: ir.Node | None, what: str) -> None:
        self.remarks.append(Remark(_label(node), True, what))

    def declined(self, node: ir.Node | None, why: str) -> None:
        self.remarks.append(Remark(_label(node), False, why))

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

    def kernel(
        self, op_type: str, *inputs: Any, name: str | None = None, **attributes: Any
    ) -> Sequence[ir.Value]:
        """One of edge3d's kernels, whose own declaration gives its outputs' types and shapes."""
        values = [x if isinstance(x, ir.Value) else self.constant(x) for x in inputs]
        given = {key: value for key, value in attributes.items() if value not in (None, [])}
        outputs = [
            (ir.DataType.from_numpy(np.dtype(dtype)), [_size(axis, values) for axis in extents])
            for dtype, extents in native.kernel(op_type, given).output_rules
        ]
        return self.node(op_type, values, outputs, domain=DOMAIN, name=name, **given)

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
            x = self.op("Mul", x, _along_axis(scale.astype(np.float32), axis, rank(x)))
        if np.any(shift != 0):
            x = self.op("Add", x, _along_axis(shift.astype(np.float32), axis, rank(x)))
        return x


def _label(node: ir.Node | None) -> str:
    return "the graph" if node is None else node.name or node.op_type


def _size(extent: native.Extent, inputs: Sequence[ir.Value]) -> Dim:
    """None where it would take arithmetic on a size that is not known."""
    if extent.input >= 0:
        shape = dims(inputs[extent.input])
        size = shape[extent.axis] if shape else None
        if not isinstance(size, int):
            return size if extent.is_copy else None
    return extent.size([dims(x) for x in inputs])


def _along_axis(values: np.ndarray, axis: int, axis_count: int) -> np.ndarray:
    """Shapes [channels] to broadcast along one axis of a tensor."""
    return values.reshape(-1, *[1] * (axis_count - 1 - axis))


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
