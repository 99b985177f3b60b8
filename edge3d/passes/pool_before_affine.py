"""Takes a maximum before the bias and the ReLU, which then touch far fewer values.

max(relu(x + bias))  ->  relu(max(x) + bias)
"""

import onnx_ir as ir

from edge3d.passes.channelwise import steps_before
from edge3d.passes.graph import (
    Emitter,
    attribute,
    axes_of,
    is_op,
    is_private,
    nodes,
    operand,
    rank,
    replace,
    tidy,
)


def pool_before_affine(model: ir.Model) -> None:
    emit = Emitter(model)
    for pool in nodes(model, "ReduceMax"):
        x = operand(pool)
        last_axis, axes = rank(x) - 1, axes_of(pool)
        if not axes or last_axis in axes or not is_private(x) or attribute(pool, "keepdims", 1):
            continue
        moved: list[ir.Node] = []
        for step in reversed(steps_before(x, last_axis, private=True)):
            node = step.output.producer()
            if (
                node is None
                or not is_op(node, "Relu", "LeakyRelu", "Add")
                or node.inputs[0] is not step.input
            ):
                break
            if node.op_type == "Add" and rank(operand(node, 1)) > 1:
                break
            moved.insert(0, node)
        if moved:
            value = emit.repeat(pool, operand(moved[0]))
            for node in moved:
                value = emit.repeat(node, value, value.shape)  # type: ignore[arg-type]
            replace(pool.outputs[0], value)
    tidy(model)
