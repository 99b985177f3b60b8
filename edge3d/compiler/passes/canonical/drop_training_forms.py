"""Removes what training code and converters leave around a value without changing it.

x + (y - x)                          ->  y     the straight-through estimator
Squeeze(BatchNorm(Unsqueeze(x)))     ->  BatchNorm(x)
"""

import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.nodes import axes_of, dims, nodes, operand, producer, rank


def drop_training_forms(edit: Editor) -> None:
    for add in nodes(edit.model, "Add"):
        for x, other in (add.inputs, add.inputs[::-1]):
            difference = producer(other, "Sub")
            if (
                difference
                and difference.inputs[1] is x
                and _keeps_shape(operand(difference), add.outputs[0])
            ):
                replace(add.outputs[0], operand(difference))
                edit.changed(add, "dropped a straight-through estimator")
                break
    for squeeze in nodes(edit.model, "Squeeze"):
        norm = producer(squeeze.inputs[0], "BatchNormalization")
        unsqueeze = norm and producer(norm.inputs[0], "Unsqueeze")
        axes = axes_of(squeeze)
        if norm and unsqueeze and axes and axes == axes_of(unsqueeze) and min(axes) > 1:
            replace(
                squeeze.outputs[0], edit.repeat(norm, operand(unsqueeze), dims(squeeze.outputs[0]))
            )
            edit.changed(norm, "dropped the axes added around it")


def _keeps_shape(before: ir.Value, after: ir.Value) -> bool:
    return rank(before) > 0 and dims(before) == dims(after)
