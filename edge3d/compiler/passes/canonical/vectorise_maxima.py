"""For a CPU, where ONNX Runtime's ReduceMax takes a value at a time: ReduceMax -> MaxOverAxis."""

import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.nodes import attribute, axes_of, nodes, operand, rank


def vectorise_maxima(edit: Editor) -> None:
    if not edit.target.is_cpu:
        return
    for node in nodes(edit.model, "ReduceMax"):
        x, axes, output = operand(node), axes_of(node), node.outputs[0]
        if x.dtype != ir.DataType.FLOAT or not rank(output):
            continue
        if not axes or len(axes) > 1 or axes[0] == 0:
            edit.declined(node, "the kernel takes one axis, and not the first")
            continue
        settings = {"rank": rank(x), "axis": axes[0], "keepdims": attribute(node, "keepdims", 1)}
        replace(output, edit.kernel("MaxOverAxis", x, name=node.name, **settings)[0])
        edit.changed(node, "runs on edge3d's kernel")
