"""Removes what training code and converters leave around a value without changing it.

x + (y - x)                          ->  y     the straight-through estimator
Squeeze(BatchNorm(Unsqueeze(x)))     ->  BatchNorm(x)
"""

import onnx_ir as ir

from edge3d.passes.graph import (
    Emitter,
    axes_of,
    dims,
    nodes,
    operand,
    producer,
    rank,
    replace,
    tidy,
)


def drop_training_forms(model: ir.Model) -> None:
    emit = Emitter(model)
    for add in nodes(model, "Add"):
        for x, other in (add.inputs, add.inputs[::-1]):
            difference = producer(other, "Sub")
            if (
                difference
                and difference.inputs[1] is x
                and _keeps_shape(operand(difference), add.outputs[0])
            ):
                replace(add.outputs[0], operand(difference))
                break
    for squeeze in nodes(model, "Squeeze"):
        norm = producer(squeeze.inputs[0], "BatchNormalization")
        unsqueeze = norm and producer(norm.inputs[0], "Unsqueeze")
        axes = axes_of(squeeze)
        if norm and unsqueeze and axes and axes == axes_of(unsqueeze) and min(axes) > 1:
            replace(
                squeeze.outputs[0], emit.repeat(norm, operand(unsqueeze), dims(squeeze.outputs[0]))
            )
    tidy(model)


def _keeps_shape(before: ir.Value, after: ir.Value) -> bool:
    return rank(before) > 0 and dims(before) == dims(after)
