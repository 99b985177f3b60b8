"""For ONNX Runtime on a CPU, whose ReduceMax takes a value at a time: ReduceMax -> MaxOverAxis."""

import onnx_ir as ir

from edge3d.ops.dispatch import DOMAIN
from edge3d.passes.graph import (
    Emitter,
    attribute,
    axes_of,
    dims,
    nodes,
    operand,
    rank,
    replace,
    tidy,
)


def vectorise_maxima(model: ir.Model) -> None:
    emit = Emitter(model)
    for node in nodes(model, "ReduceMax"):
        x, axes, output = operand(node), axes_of(node), node.outputs[0]
        if (
            x.dtype == ir.DataType.FLOAT
            and axes
            and len(axes) == 1
            and axes[0] > 0
            and rank(output)
        ):
            settings = {
                "rank": rank(x),
                "axis": axes[0],
                "keepdims": attribute(node, "keepdims", 1),
            }
            replace(
                output,
                emit.op(
                    "MaxOverAxis", x, shape=dims(output), domain=DOMAIN, name=node.name, **settings
                ),
            )
    tidy(model)
