"""Writes the operators of QONNX and FINN in standard ones, so that any runtime can run them.

Published files use these without importing their domain.
"""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from edge3d.errors import Error
from edge3d.passes.graph import Emitter, attribute, constant_input, operand, rank, replace, tidy

DOMAINS = ("onnx.brevitas", "finn.custom_op.general", "qonnx.custom_op.general")

_BOOL, _FLOAT = ir.DataType.BOOL, ir.DataType.FLOAT


def expand_qonnx(model: ir.Model) -> None:
    """Needs the ranks of MultiThreshold's inputs, and gives each output its input's shape."""
    emit = Emitter(model)
    expansions = {
        "BipolarQuant": _bipolar,
        "MultiThreshold": _thresholds,
        "Quant": _quant,
        "IntQuant": _quant,
    }
    for node in [node for node in model.graph if node.domain in DOMAINS]:
        if node.op_type not in expansions:
            raise Error(
                f"edge3d does not know QONNX's {node.op_type}. Convert the model with qonnx first."
            )
        if node.op_type == "MultiThreshold" and not rank(operand(node)):
            tidy(model)
            ShapeInferencePass(strict_mode=False)(model)
        replace(node.outputs[0], expansions[node.op_type](emit, node))
    tidy(model)
    for domain in DOMAINS:
        model.opset_imports.pop(domain, None)


def _step(emit: Emitter, x: ir.Value, level: np.ndarray, high: float, low: float) -> ir.Value:
    reached = emit.op("GreaterOrEqual", x, level, dtype=_BOOL)
    return emit.op("Where", reached, np.array(high), np.array(low), dtype=_FLOAT)


def _bipolar(emit: Emitter, node: ir.Node) -> ir.Value:
    return emit.op("Mul", _step(emit, operand(node), np.array(0.0), 1.0, -1.0), operand(node, 1))


def _known(node: ir.Node, index: int) -> np.ndarray:
    array = constant_input(node, index)
    if array is None:
        raise Error(
            f"input {index} of {node.op_type} {node.name} must be constant. Run qonnx-cleanup."
        )
    return array


def _thresholds(emit: Emitter, node: ir.Node) -> ir.Value:
    """out_bias + out_scale * the number of thresholds that x reaches."""
    x, table = operand(node), _known(node, 1)
    scale, bias = attribute(node, "out_scale", 1.0), attribute(node, "out_bias", 0.0)
    trailing_axes = (
        0 if attribute(node, "data_layout", "NCHW").endswith("C") else max(rank(x) - 2, 0)
    )
    first, *others = (levels.reshape(-1, *[1] * trailing_axes) for levels in table.T)
    total = _step(emit, x, first, bias + scale, bias)
    for levels in others:
        total = emit.op("Add", total, _step(emit, x, levels, scale, 0.0))
    return total


def _quant(emit: Emitter, node: ir.Node) -> ir.Value:
    bits, mode = _known(node, 3), attribute(node, "rounding_mode", "ROUND").upper()
    rounding = {"ROUND": "Round", "HALF_EVEN": "Round", "FLOOR": "Floor", "CEIL": "Ceil"}.get(mode)
    if bits.size != 1 or rounding is None:
        raise Error(
            f"{node.name} has a bit width for each channel or rounds by {mode}, which edge3d lacks."
        )
    scale, zero_point = operand(node, 1), operand(node, 2)
    x = emit.op("Add", emit.op("Div", operand(node), scale), zero_point)
    levels, narrow = 2.0 ** bits.item(), attribute(node, "narrow", 1)
    if not attribute(node, "signed", 1):
        whole = emit.op(rounding, emit.op("Clip", x, np.array(0.0), np.array(levels - 1 - narrow)))
    elif levels == 2:
        whole = _step(emit, x, np.array(0.0), 1.0, -1.0)
    else:
        whole = emit.op(
            rounding, emit.op("Clip", x, np.array(narrow - levels / 2), np.array(levels / 2 - 1))
        )
    return emit.op("Mul", emit.op("Sub", whole, zero_point), scale)
