"""Takes a maximum before the bias and the ReLU, which then touch far fewer values.

max(relu(x + bias))  ->  relu(max(x) + bias)
"""

import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.channelwise import steps_before
from edge3d.graph.nodes import attribute, axes_of, has_one_user, is_op, nodes, operand, rank


def pool_before_affine(edit: Editor) -> None:
    for pool in nodes(edit.model, "ReduceMax"):
        x = operand(pool)
        last_axis, axes = rank(x) - 1, axes_of(pool)
        if not axes or last_axis in axes or not has_one_user(x) or attribute(pool, "keepdims", 1):
            continue
        moved: list[ir.Node] = []
        for step in reversed(steps_before(x, last_axis, unshared=True)):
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
            value = edit.repeat(pool, operand(moved[0]))
            for node in moved:
                value = edit.repeat(node, value, value.shape)  # type: ignore[arg-type]
            replace(pool.outputs[0], value)
            edit.changed(pool, f"moved ahead of {', '.join(node.op_type for node in moved)}")
