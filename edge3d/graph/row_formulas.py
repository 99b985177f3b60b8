"""Small tables, [B, rows] or [B, rows, width], as a formula for each column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from edge3d.graph.nodes import attribute, axes_of, constant, constant_input, dims, rank
from edge3d.ops.row_arithmetic import Kind

# A larger tensor's time goes on its values, and not on starting its node.
_MOST_ROWS, _WIDEST = 4096, 16
_FUNCTIONS = {
    **{"Abs": Kind.ABS, "Neg": Kind.NEGATE, "Floor": Kind.FLOOR, "Sqrt": Kind.SQRT},
    **{"Exp": Kind.EXP, "Log": Kind.LOG, "Sin": Kind.SIN, "Cos": Kind.COS, "Atan": Kind.ATAN},
    **{"Sigmoid": Kind.SIGMOID, "Add": Kind.ADD, "Sub": Kind.SUBTRACT, "Mul": Kind.MULTIPLY},
    **{"Div": Kind.DIVIDE, "Less": Kind.LESS, "Greater": Kind.LESS, "And": Kind.MULTIPLY},
    "Where": Kind.SELECT,
}


@dataclass(frozen=True, eq=False)
class Formula:
    """Of one column. True is 1 and false is 0. Equal formulas are one object."""

    kind: Kind
    # A LOAD's tensor and column, a CONSTANT's bytes, or else formulas.
    operands: tuple[Any, ...]
    # How many nodes without formulas must run, one after another, before this can be computed.
    depth: int


Columns = list[Formula]


class RowFormulas:
    """`columns` holds the outputs of every node that has formulas, other than those `left_out`."""

    def __init__(self, graph: ir.Graph, left_out: set[ir.Node]) -> None:
        self.columns: dict[ir.Value, Columns] = {}
        self._depths: dict[ir.Value | None, int] = {}
        self._known: dict[tuple[Any, ...], Formula] = {}
        for node in graph:
            found = None if node in left_out else self._outputs_of(node)
            if found is None:
                depth = 1 + max((self._depths.get(x, 0) for x in node.inputs), default=0)
                self._depths |= dict.fromkeys(node.outputs, depth)
                continue
            for value, columns in zip(node.outputs, found, strict=True):
                self.columns[value] = columns
                self._depths[value] = max(column.depth for column in columns)

    def depth_of(self, value: ir.Value) -> int:
        return self._depths[value]

    def _formula(self, kind: Kind, *operands: Any) -> Formula:
        if kind in (Kind.LOAD, Kind.CONSTANT):
            depth = self._depths.get(operands[0], 0)
        else:
            depth = max(x.depth for x in operands)
        return self._known.setdefault((kind, *operands), Formula(kind, operands, depth))

    def _outputs_of(self, node: ir.Node) -> list[Columns] | None:
        if node.domain or not all(map(_is_small_table, node.outputs)):
            return None
        output, op_type = node.outputs[0], node.op_type
        takes_all = op_type in (*_FUNCTIONS, "Concat")
        given = node.inputs if takes_all else node.inputs[:1]
        if not given or all(constant(x) is not None for x in given):
            return None
        inputs = [columns for x in given if (columns := self._read(x, node))]
        if len(inputs) != len(given):
            return None
        first, along_columns = inputs[0], rank(output) == 3 and attribute(node, "axis") in (2, -1)
        if op_type in _FUNCTIONS:
            inputs = inputs[::-1] if op_type == "Greater" else inputs
            return [
                [
                    self._formula(_FUNCTIONS[op_type], *(x[i % len(x)] for x in inputs))
                    for i in range(width_of(output))
                ]
            ]
        if op_type == "Concat" and along_columns:
            return [[column for columns in inputs for column in columns]]
        if op_type == "Split" and along_columns:
            ends = np.cumsum([width_of(x) for x in node.outputs])
            return [
                first[end - width_of(x) : end] for x, end in zip(node.outputs, ends, strict=True)
            ]
        if op_type == "Slice" and (taken := _sliced_columns(node)):
            return [first[taken]]
        if op_type in ("Squeeze", "Unsqueeze") and axes_of(node) == [2]:
            return [first]
        return None

    def _read(self, value: ir.Value | None, user: ir.Node) -> Columns | None:
        """None unless `value` has the rows of its user's output, or is the same in every row."""
        output = user.outputs[0]
        if value is None or value.dtype not in (ir.DataType.FLOAT, ir.DataType.BOOL):
            return None
        if (array := constant(value)) is not None:
            columns = array.shape[-1] if array.ndim and rank(output) == 3 else 1
            if array.size != columns or np.isnan(array).any():
                return None
            return [
                self._formula(Kind.CONSTANT, x.tobytes()) for x in array.astype(np.float32).flat
            ]
        keeps_rank = rank(value) == rank(output) or user.op_type in ("Squeeze", "Unsqueeze")
        if not (_is_small_table(value) and keeps_rank and dims(value)[:2] == dims(output)[:2]):
            return None
        if value in self.columns or value.dtype != ir.DataType.FLOAT:
            return self.columns.get(value)
        return [self._formula(Kind.LOAD, value, index) for index in range(width_of(value))]


def width_of(table: ir.Value) -> int:
    return dims(table)[2] if rank(table) == 3 else 1


def _is_small_table(value: ir.Value) -> bool:
    if rank(value) not in (2, 3) or value.dtype not in (ir.DataType.FLOAT, ir.DataType.BOOL):
        return False
    batch, *sizes = dims(value)
    return (isinstance(batch, int) or batch.value is not None) and all(
        isinstance(size, int) and 1 <= size <= most
        for size, most in zip(sizes, (_MOST_ROWS, _WIDEST), strict=False)
    )


def _sliced_columns(node: ir.Node) -> slice | None:
    """For a Slice that keeps every row, as the shapes show."""
    starts, ends, steps = (constant_input(node, index) for index in (1, 2, 4))
    axes = axes_of(node, 3)
    if starts is None or ends is None or axes is None:
        return None
    if len(node.inputs) > 4 and (steps is None or (steps != 1).any()):
        return None
    if 0 in axes and (starts[axes.index(0)] != 0 or ends[axes.index(0)] < 2**31 - 1):
        return None
    return slice(starts[axes.index(2)], ends[axes.index(2)]) if 2 in axes else slice(None)
