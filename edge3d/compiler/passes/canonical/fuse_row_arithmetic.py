"""Arithmetic on small tables, such as a detector's boxes -> RowArithmetic.

Starting such a node takes longer than running it, and no second thread can help. All the nodes
whose inputs are ready at the same point of the graph become one kernel, which takes the same steps
in the same order. Columns that only a later kernel needs travel to it in one more table.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.nodes import dims, rank, users
from edge3d.graph.row_formulas import Formula, RowFormulas, width_of
from edge3d.ops.row_arithmetic import MOST_STEPS, MOST_TENSORS, Kind

_FEWEST_NODES = 3  # For one kernel.
_FEWEST_IN_GRAPH = 24  # Below this there are microseconds to gain.


@dataclass(eq=False)
class _Kernel:
    depth: int
    nodes: list[ir.Node] = field(default_factory=list)
    outputs: list[ir.Value] = field(default_factory=list)  # Those that other nodes read.
    carried: list[Formula] = field(default_factory=list)
    inputs: "list[ir.Value | _Kernel]" = field(default_factory=list)  # A kernel for its `carried`.
    steps: list[tuple[int, ...]] = field(default_factory=list)
    constants: list[float] = field(default_factory=list)
    _places: dict[Formula, int] = field(default_factory=dict)

    def write(self, formulas: RowFormulas, others: "dict[int, _Kernel]") -> None:
        """Adds to what the `others`, by depth, carry: so the deepest must be written first."""
        tables = [formulas.columns[x] for x in self.outputs] + [self.carried]
        for output, columns in enumerate(tables):
            for index, column in enumerate(columns):
                self.steps.append((Kind.STORE, output, index, self._place_of(column, others)))

    def obstacle(self) -> str | None:
        if len(self.nodes) < _FEWEST_NODES:
            return "it has too few others beside it"
        if self.steps and not self.inputs:
            return "it reads only constants"
        tensors = max(len(self.inputs), len(self.outputs) + bool(self.carried))
        if len(self.steps) > MOST_STEPS or tensors > MOST_TENSORS:
            return "it would take more steps or tensors than one kernel can"
        return None

    def _place_of(self, formula: Formula, others: "dict[int, _Kernel]") -> int:
        if formula not in self._places and len(self.steps) <= MOST_STEPS:
            step = self._step_for(formula, others)
            self._places[formula] = len(self.steps)
            self.steps.append((*step, 0, 0)[:4])
        return self._places.get(formula, 0)

    def _step_for(self, formula: Formula, others: "dict[int, _Kernel]") -> tuple[int, ...]:
        if formula.kind == Kind.CONSTANT:
            self.constants.append(np.frombuffer(formula.operands[0], np.float32).item())
            return Kind.CONSTANT, len(self.constants) - 1
        if formula.kind == Kind.LOAD:
            table, column = formula.operands
            return Kind.LOAD, _index(self.inputs, table), column
        if (maker := others.get(formula.depth, self)) is not self:
            return Kind.LOAD, _index(self.inputs, maker), _index(maker.carried, formula)
        return formula.kind, *(self._place_of(x, others) for x in formula.operands)


def _index(items: list[Any], item: Any) -> int:
    """Appends one that is not there."""
    if item not in items:
        items.append(item)
    return items.index(item)


def fuse_row_arithmetic(edit: Editor) -> None:
    # The body of a loop or a branch reads values that are not among its node's inputs.
    if not edit.target.has_kernels or any(True for _ in edit.graph.subgraphs()):
        return
    left_out: dict[ir.Node, str] = {}
    while True:  # Leaving a node out changes what is ready when.
        kernels = _plan(edit.graph, set(left_out))
        if sum(len(kernel.nodes) for kernel in kernels) < _FEWEST_IN_GRAPH:
            return
        refused = {node: why for x in kernels if (why := x.obstacle()) for node in x.nodes}
        if not refused:
            break
        left_out |= refused
    for node, why in left_out.items():
        edit.declined(node, why)
    carried: dict[_Kernel, ir.Value] = {}
    for kernel in kernels:
        if kernel.steps:
            inputs = [carried[x] if isinstance(x, _Kernel) else x for x in kernel.inputs]
            carried[kernel] = _emit(edit, kernel, inputs)


def _plan(graph: ir.Graph, left_out: set[ir.Node]) -> list[_Kernel]:
    """Each kernel comes after those whose carried columns it reads."""
    formulas = RowFormulas(graph, left_out)
    by_rows: dict[tuple[Any, ...], dict[int, _Kernel]] = defaultdict(dict)
    for value in formulas.columns:
        depth, node = formulas.depth_of(value), value.producer()
        assert node is not None
        kernel = by_rows[tuple(dims(value)[:2])].setdefault(depth, _Kernel(depth))
        _index(kernel.nodes, node)
        is_read = any(x.outputs[0] not in formulas.columns for x in users(value))
        if is_read or value.is_graph_output():
            kernel.outputs.append(value)
    for by_depth in by_rows.values():
        for depth in sorted(by_depth, reverse=True):
            by_depth[depth].write(formulas, by_depth)
    return [by_depth[depth] for by_depth in by_rows.values() for depth in sorted(by_depth)]


def _emit(edit: Editor, kernel: _Kernel, inputs: list[ir.Value]) -> ir.Value:
    """Gives its last output, which holds its carried columns if it has any."""

    def widths(tables: list[ir.Value]) -> list[int]:
        return [width_of(x) if rank(x) == 3 else 0 for x in tables]

    outputs = edit.kernel(
        "RowArithmetic",
        *inputs,
        name="row_arithmetic",
        input_widths=widths(inputs),
        output_widths=widths(kernel.outputs) + [len(kernel.carried)] * bool(kernel.carried),
        steps=[int(code) for step in kernel.steps for code in step],
        constants=kernel.constants,
    )
    for old, new in zip(kernel.outputs, outputs, strict=False):
        is_float = old.dtype == ir.DataType.FLOAT
        replace(old, new if is_float else edit.op("Cast", new, dtype=old.dtype, to=old.dtype))
    edit.changed(kernel.nodes[0], f"is one kernel with {len(kernel.nodes) - 1} other nodes")
    return outputs[-1]
