"""Constant folding and clean-up that leaves edge3d's nodes whole."""

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer

from edge3d.compiler.editor import Editor, replace, tidy
from edge3d.graph.channelwise import equals
from edge3d.graph.nodes import dims, is_op, nodes, operand, producer
from edge3d.graph.sign_paths import is_flatten
from edge3d.ops.schema import DOMAIN

_ANY_SIZE = 2**40


def simplify(edit: Editor) -> None:
    _simplify(edit, keep_float64=False)


def simplify_keeping_float64(edit: Editor) -> None:
    """Float64 constants stay behind their casts, for exact thresholds."""
    _simplify(edit, keep_float64=True)


def _simplify(edit: Editor, *, keep_float64: bool) -> None:
    def should_fold(node: ir.Node) -> bool | None:
        if is_op(node, "Cast") and keep_float64:
            return False if node.inputs[0] and node.inputs[0].dtype == ir.DataType.DOUBLE else None
        return False if is_op(node, "DequantizeLinear", "ConstantOfShape", "Expand") else None

    model = edit.model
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
    _reshapes_to_flattens(edit)
    _drop_zero_biases(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    tidy(model)
    common.DeduplicateInitializersPass(size_limit=_ANY_SIZE)(model)
    common.CommonSubexpressionEliminationPass()(model)
    common.OutputFixPass()(model)


def _reshapes_to_flattens(edit: Editor) -> None:
    """A Reshape reads its batch size through a Shape node, which would count as another user."""
    for node in filter(is_flatten, nodes(edit.model, "Reshape")):
        flat = node.outputs[0]
        replace(flat, edit.op("Flatten", operand(node), shape=dims(flat), name=node.name))
        edit.changed(node, "became a Flatten")


def _drop_zero_biases(model: ir.Model) -> None:
    """Torch's exporter gives a Conv3d without a bias a zero one, and of the wrong shape."""
    for node in nodes(model, "Conv"):
        zeros = producer(node.inputs[2], "Expand") if len(node.inputs) > 2 else None
        if zeros and equals(zeros.inputs[0], 0):
            node.resize_inputs(2)
