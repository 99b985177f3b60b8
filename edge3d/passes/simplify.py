"""Constant folding and clean-up that leaves edge3d's nodes whole."""

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer

from edge3d.ops.dispatch import DOMAIN
from edge3d.passes.channelwise import equals
from edge3d.passes.graph import Emitter, dims, is_op, nodes, operand, producer, replace, tidy
from edge3d.passes.sign_paths import is_flatten

_ANY_SIZE = 2**40


def simplify(model: ir.Model, *, keep_float64: bool = False) -> None:
    """With `keep_float64`, float64 constants stay behind their casts, for exact thresholds."""

    def should_fold(node: ir.Node) -> bool | None:
        if is_op(node, "Cast") and keep_float64:
            return False if node.inputs[0] and node.inputs[0].dtype == ir.DataType.DOUBLE else None
        return False if is_op(node, "DequantizeLinear", "ConstantOfShape", "Expand") else None

    common.RemoveInitializersFromInputsPass()(model)
    common.InlinePass(criteria=lambda function: function.domain != DOMAIN)(model)
    for key in [key for key in model.functions if key[0] == DOMAIN]:
        del model.functions[key]
    optimizer.fold_constants(
        model,
        onnx_shape_inference=True,
        input_size_limit=_ANY_SIZE,
        output_size_limit=_ANY_SIZE,
        should_fold=should_fold,
    )
    _reshapes_to_flattens(model)
    _drop_zero_biases(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    tidy(model)
    common.DeduplicateInitializersPass()(model)
    common.CommonSubexpressionEliminationPass()(model)
    common.OutputFixPass()(model)


def _reshapes_to_flattens(model: ir.Model) -> None:
    """A Reshape reads its batch size through a Shape node, which would count as another user."""
    emit = Emitter(model)
    for node in filter(is_flatten, nodes(model, "Reshape")):
        flat = node.outputs[0]
        replace(flat, emit.op("Flatten", operand(node), shape=dims(flat), name=node.name))


def _drop_zero_biases(model: ir.Model) -> None:
    """Torch's exporter gives a Conv3d without a bias a zero one, and of the wrong shape."""
    for node in nodes(model, "Conv"):
        zeros = producer(node.inputs[2], "Expand") if len(node.inputs) > 2 else None
        if zeros and equals(zeros.inputs[0], 0):
            node.resize_inputs(2)
