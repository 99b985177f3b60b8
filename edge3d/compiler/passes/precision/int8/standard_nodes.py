"""Writes a standard layer between quantise and dequantise nodes, which its back end fuses.

TensorRT takes signed values about zero, and finds the output's precision itself. ONNX Runtime
takes unsigned ones, and fuses a layer only if its output is quantised too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace as changed

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.passes.precision.int8.calibration import Record
from edge3d.compiler.passes.precision.int8.rounding import LEVELS
from edge3d.compiler.passes.precision.int8.units import Unit
from edge3d.graph.nodes import attributes, constant, dims, is_op, only_user, operand, producer, rank
from edge3d.ops.schema import DOMAIN

# Without VNNI, ONNX Runtime adds two products in 16 bits, where larger weights would saturate.
_LARGEST_CPU_WEIGHT = 64


def write_nodes(edit: Editor, units: Sequence[Unit], records: Mapping[str, list[Record]]) -> None:
    is_signed = edit.target.backend == "tensorrt"
    for unit in units:
        (layer,), (before, after) = unit.layers, records[unit.key]
        x = operand(unit.node)
        if not producer(x, "DequantizeLinear"):
            x = _through_bytes(edit, x, before, is_signed)
        if not is_signed and (signed := _read_by_signs(unit)):
            _write_before_signs(edit, unit, x, after, signed)
            continue
        y = _layer(edit, unit, x, is_signed)
        y = edit.op("Relu", y) if layer.slope == 0 else y
        y = y if is_signed else _through_bytes(edit, y, after, is_signed)
        replace(unit.output, edit.op("LeakyRelu", y, alpha=layer.slope) if layer.slope % 1 else y)


def _read_by_signs(unit: Unit) -> ir.Value | None:
    """The layer's output, or that of a maximum after it, if binary layers take its sign."""
    pool = only_user(unit.output)
    value = pool.outputs[0] if pool and is_op(pool, "MaxPool") else unit.output
    is_packed = any(is_op(x, "PackBits", domain=DOMAIN) for x in value.consumers())
    return value if is_packed and unit.layers[0].slope == 1 else None


def _write_before_signs(
    edit: Editor, unit: Unit, x: ir.Value, seen: Record, signed: ir.Value
) -> None:
    """Its levels lie half a step to each side of zero, so that rounding changes no sign."""
    (layer,), half = unit.layers, _step(seen, False) / 2
    lowered = changed(unit, layers=[changed(layer, bias=layer.bias - half)])
    y = _through_bytes(edit, _layer(edit, lowered, x, False), seen, False)
    if signed is not unit.output and (pool := signed.producer()):
        y = edit.repeat(pool, y)
    replace(signed, edit.op("Add", y, np.array(half)))


def _step(seen: Record, is_signed: bool) -> float:
    below, above = -seen.low.item(), seen.high.item()
    return (max(below, above) / (LEVELS // 2) if is_signed else (below + above) / LEVELS) or 1.0


def _through_bytes(edit: Editor, x: ir.Value, seen: Record, is_signed: bool) -> ir.Value:
    step = _step(seen, is_signed)
    zero = np.array(0, np.int8) if is_signed else np.array(round(-seen.low.item() / step), np.uint8)
    levels = edit.op("QuantizeLinear", x, np.array(step), zero, dtype=_type_of(zero))
    return edit.op("DequantizeLinear", levels, np.array(step), zero, dtype=ir.DataType.FLOAT)


def _layer(edit: Editor, unit: Unit, x: ir.Value, is_signed: bool) -> ir.Value:
    (layer,), shape, name = unit.layers, dims(unit.output), unit.node.name
    largest = np.abs(layer.weights).reshape(len(layer.bias), -1).max(1)
    step = constant(x.producer().inputs[1])  # type: ignore[union-attr]
    assert step is not None
    # The bias is added to the sums, and must fit in their 32 bits.
    scale = np.maximum(
        largest / (LEVELS // 2 if is_signed else _LARGEST_CPU_WEIGHT),
        np.abs(layer.bias) / step / 2**30,
    )
    scale = np.where(scale > 0, scale, 1).astype(np.float32)
    levels = np.rint(layer.weights.T / scale).astype(np.int8)  # With the outputs last.
    if unit.node.op_type != "Conv" and rank(x) > 2:
        product = edit.op("MatMul", x, _dequantized(edit, levels, scale, 1), shape=shape, name=name)
        return edit.affine(product, len(shape) - 1, np.ones(1), layer.bias)
    bias: ir.Value | np.ndarray = layer.bias
    if not is_signed:
        bias = _dequantized(
            edit, np.rint(layer.bias / (scale * step)).astype(np.int32), scale * step, 0
        )
    is_conv = unit.node.op_type == "Conv"
    settings = attributes(unit.node) if is_conv else {"transB": 1}
    weights = _dequantized(edit, levels.T, scale, 0)
    return edit.op(
        "Conv" if is_conv else "Gemm", x, weights, bias, shape=shape, name=name, **settings
    )


def _dequantized(edit: Editor, levels: np.ndarray, scale: np.ndarray, axis: int) -> ir.Value:
    zero = np.zeros(len(scale), levels.dtype)
    return edit.op(
        "DequantizeLinear", edit.constant(levels), scale, zero, dtype=ir.DataType.FLOAT, axis=axis
    )


def _type_of(array: np.ndarray) -> ir.DataType:
    return ir.DataType.from_numpy(array.dtype)
