"""Writes the operators of QONNX and FINN in standard ones, so that any runtime can run them.

Published files use these without importing their domain.
"""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from edge3d.compiler.editor import Editor, replace, tidy
from edge3d.errors import Error
from edge3d.graph.nodes import attribute, constant_input, operand, rank

DOMAINS = ("onnx.brevitas", "finn.custom_op.general", "qonnx.custom_op.general")

_BOOL, _FLOAT = ir.DataType.BOOL, ir.DataType.FLOAT


def expand_qonnx(edit: Editor) -> None:
    """Needs the ranks of MultiThreshold's inputs, and gives each output its input's shape."""
    expansions = {
        "BipolarQuant": _bipolar,
        "MultiThreshold": _thresholds,
        "Quant": _quant,
        "IntQuant": _quant,
    }
    for node in [node for node in edit.graph if node.domain in DOMAINS]:
        if node.op_type not in expansions:
            raise Error(
                f"edge3d does not know QONNX's {node.op_type}. Convert the model with qonnx first."
            )
        if node.op_type == "MultiThreshold" and not rank(operand(node)):
            tidy(edit.model)
            ShapeInferencePass(strict_mode=False)(edit.model)
        replace(node.outputs[0], expansions[node.op_type](edit, node))
        edit.changed(node, f"wrote {node.op_type} in standard operators")
    tidy(edit.model)
    for domain in DOMAINS:
        edit.model.opset_imports.pop(domain, None)


def _step(edit: Editor, x: ir.Value, level: np.ndarray, high: float, low: float) -> ir.Value:
    reached = edit.op("GreaterOrEqual", x, level, dtype=_BOOL)
    return edit.op("Where", reached, np.array(high), np.array(low), dtype=_FLOAT)


def _bipolar(edit: Editor, node: ir.Node) -> ir.Value:
    return edit.op("Mul", _step(edit, operand(node), np.array(0.0), 1.0, -1.0), operand(node, 1))


def _known(node: ir.Node, index: int) -> np.ndarray:
    array = constant_input(node, index)
    if array is None:
        raise Error(
            f"input {index} of {node.op_type} {node.name} must be constant. Run qonnx-cleanup."
        )
    return array


def _thresholds(edit: Editor, node: ir.Node) -> ir.Value:
    """out_bias + out_scale * the number of thresholds that x reaches."""
    x, table = operand(node), _known(node, 1)
    scale, bias = attribute(node, "out_scale", 1.0), attribute(node, "out_bias", 0.0)
    trailing_axes = (
        0 if attribute(node, "data_layout", "NCHW").endswith("C") else max(rank(x) - 2, 0)
    )
    first, *others = (levels.reshape(-1, *[1] * trailing_axes) for levels in table.T)
    total = _step(edit, x, first, bias + scale, bias)
    for levels in others:
        total = edit.op("Add", total, _step(edit, x, levels, scale, 0.0))
    return total


def _quant(edit: Editor, node: ir.Node) -> ir.Value:
    bits, mode = _known(node, 3), attribute(node, "rounding_mode", "ROUND").upper()
    rounding = {"ROUND": "Round", "HALF_EVEN": "Round", "FLOOR": "Floor", "CEIL": "Ceil"}.get(mode)
    if bits.size != 1 or rounding is None:
        raise Error(
            f"{node.name} has a bit width for each channel or rounds by {mode}, which edge3d lacks."
        )
    scale, zero_point = operand(node, 1), operand(node, 2)
    x = edit.op("Add", edit.op("Div", operand(node), scale), zero_point)
    levels, narrow = 2.0 ** bits.item(), attribute(node, "narrow", 1)
    if not attribute(node, "signed", 1):
        whole = edit.op(rounding, edit.op("Clip", x, np.array(0.0), np.array(levels - 1 - narrow)))
    elif levels == 2:
        whole = _step(edit, x, np.array(0.0), 1.0, -1.0)
    else:
        whole = edit.op(
            rounding, edit.op("Clip", x, np.array(narrow - levels / 2), np.array(levels / 2 - 1))
        )
    return edit.op("Mul", edit.op("Sub", whole, zero_point), scale)
