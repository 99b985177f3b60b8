"""The edges of an EdgeConv whose first layer was applied to each point:

edges[b, i, n] = neighbour_terms[b, indices[b, i, n]] + centre_terms[b, i]
"""

from dataclasses import dataclass

import onnx_ir as ir

from edge3d.graph.nodes import attribute, axes_of, dims, operand, producer, rank


@dataclass(frozen=True)
class Edges:
    neighbour_terms: ir.Value  # [B, N, C]
    centre_terms: ir.Value  # [B, Q, C]
    indices: ir.Value  # [B, Q, k]

    @classmethod
    def making(cls, value: ir.Value) -> "Edges | None":
        add = producer(value, "Add")
        if not add or rank(value) != 4 or not isinstance(dims(value)[3], int):
            return None
        for gathered, broadcast in (add.inputs, add.inputs[::-1]):
            rows, centre = gathered_rows(gathered), producer(broadcast, "Unsqueeze")
            if rows and centre and axes_of(centre) == [2]:
                found = cls(rows[0], operand(centre), rows[1])
                is_whole = dims(found.centre_terms) == [*dims(found.indices)[:2], dims(rows[0])[2]]
                return found if is_whole and value.dtype == ir.DataType.FLOAT else None
        return None

    @property
    def channels(self) -> int:
        return dims(self.centre_terms)[2]

    @property
    def inputs(self) -> tuple[ir.Value, ir.Value, ir.Value]:
        return self.neighbour_terms, self.centre_terms, self.indices


def gathered_rows(value: ir.Value | None) -> tuple[ir.Value, ir.Value] | None:
    """The rows [B, N, C] and the indices [B, ...] that `value` was gathered from."""
    gather = producer(value, "GatherND")
    column = gather and producer(gather.inputs[1], "Unsqueeze")
    if not gather or not column or attribute(gather, "batch_dims") != 1:
        return None
    rows, indices = operand(gather), operand(column)
    return (rows, indices) if rank(rows) == 3 and axes_of(column) == [rank(indices)] else None
