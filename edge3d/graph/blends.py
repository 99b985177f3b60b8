"""Features interpolated from neighbours, with whatever weights the graph works out:

blend[b, i] = sum over n of features[b, indices[b, i, n]] * weights[b, i, n, 0]
"""

from dataclasses import dataclass

import onnx_ir as ir

from edge3d.graph.edges import gathered_rows
from edge3d.graph.nodes import attribute, axes_of, dims, operand, producer, rank


@dataclass(frozen=True)
class Blend:
    features: ir.Value  # [B, N, C]
    indices: ir.Value  # [B, Q, k]
    weights: ir.Value  # [B, Q, k, 1]

    @classmethod
    def making(cls, value: ir.Value) -> "Blend | None":
        total = producer(value, "ReduceSum")
        product = total and producer(total.inputs[0], "Mul")
        if not total or not product or axes_of(total) != [2] or attribute(total, "keepdims", 1):
            return None
        for first in (0, 1):
            found, weights = gathered_rows(product.inputs[first]), operand(product, 1 - first)
            if found and rank(found[1]) == 3 and dims(weights) == [*dims(found[1]), 1]:
                return cls(*found, weights) if value.dtype == ir.DataType.FLOAT else None
        return None
