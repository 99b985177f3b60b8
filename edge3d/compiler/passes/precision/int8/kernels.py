"""Writes layers as edge3d's own 8-bit kernels. Layers in a row become one node.

rows -> (linear -> act)* -> [max over rows]    ->  Int8Mlp
FusedEdgeConv                                  ->  Int8EdgeConv
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.passes.precision.int8.rounding import Int8Linear
from edge3d.compiler.passes.precision.int8.units import Form, Unit
from edge3d.graph.channelwise import activation_after
from edge3d.graph.nodes import (
    attribute,
    axes_of,
    dims,
    has_one_user,
    is_op,
    only_user,
    operand,
    producer,
    rank,
)
from edge3d.ops.int8_mlp import MAX_HIDDEN, MAX_LAYERS, Stage, kernel_parameters


def write_kernels(
    edit: Editor, units: Sequence[Unit], rounded: Mapping[str, list[Int8Linear]]
) -> None:
    for chain in list(_chains(units)):
        layers = [layer for unit in chain for layer in rounded[unit.key]]
        (_write_edges if chain[0].form is Form.EDGES else _write_rows)(edit, chain, layers)


def _chains(units: Sequence[Unit]) -> Iterator[list[Unit]]:
    reading = {unit.inputs[0]: unit for unit in units if unit.form is Form.ROWS}
    taken = set()
    for unit in units:
        if unit.key in taken:
            continue
        chain = [unit]
        while (
            unit.form is Form.ROWS
            and len(chain) < MAX_LAYERS
            and len(unit.layers[0].bias) <= MAX_HIDDEN
            and has_one_user(unit.output)
            and unit.output in reading
        ):
            chain.append(unit := reading[unit.output])
            taken.add(unit.key)
        yield chain


def _write_edges(edit: Editor, chain: list[Unit], layers: list[Int8Linear]) -> None:
    (unit,) = chain
    slopes = [attribute(unit.node, "slope"), *(layer.slope for layer in layers)]
    replace(unit.output, _kernel(edit, unit, unit.inputs, layers, slopes))


def _write_rows(edit: Editor, chain: list[Unit], layers: list[Int8Linear]) -> None:
    (rows,), output = chain[0].inputs, chain[-1].output
    # An input that never was negative is clamped at zero, as by a ReLU.
    slopes = [float(layers[0].zero.any()), *(layer.slope for layer in layers)]
    if (relu := producer(rows, "Relu", "LeakyRelu")) and has_one_user(rows):
        activated, slope = activation_after(operand(relu))
        if activated is rows:
            rows, slopes[0] = operand(relu), slope * slopes[0]

    pool = only_user(output)
    if not pool or not is_op(pool, "ReduceMax") or axes_of(pool) != [rank(rows) - 2]:
        return replace(output, _kernel(edit, chain[-1], [rows], layers, slopes, rank=rank(rows)))
    output = pool.outputs[0]
    if slopes[-1] == 1:
        output, slopes[-1] = activation_after(output)
    pooled = _kernel(edit, chain[-1], [rows], layers, slopes, rank=rank(rows), pools=1)
    if attribute(pool, "keepdims", 1):
        pooled = edit.op("Unsqueeze", pooled, [rank(rows) - 2], shape=dims(output))
    return replace(output, pooled)


def _kernel(
    edit: Editor,
    last: Unit,
    inputs: list[ir.Value],
    layers: list[Int8Linear],
    slopes: list[float],
    **settings: int,
) -> ir.Value:
    stages, scale, bias = [], np.ones(()), np.zeros(())
    for layer in layers:
        stages.append(Stage(scale / layer.step, bias / layer.step, layer.zero))
        scale, bias = layer.scale, layer.bias
    stages.append(Stage(scale, bias, np.zeros_like(bias)))
    return edit.kernel(
        last.form.value,
        *inputs,
        *kernel_parameters([layer.weights for layer in layers], stages),
        name=last.node.name,
        channels=len(layers[0].step),
        widths=[len(layer.bias) for layer in layers],
        slopes=[float(slope) for slope in slopes],
        **settings,
    )[0]
