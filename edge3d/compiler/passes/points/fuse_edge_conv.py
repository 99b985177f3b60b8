"""Fuses an EdgeConv, so that its [centres, k, channels] tensors are never written to memory.

    edges -> act -> (linear -> act)* -> max over k  ->  FusedEdgeConv

Edges are gathered neighbours plus a term for their centre. Points that come in groups already, such
as those of each box, count too. The last activation may come after the maximum, or be missing.
Layers wider than the kernel takes are left to the back end's matrix library.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.channelwise import activation_after, affine_after
from edge3d.graph.edges import Edges
from edge3d.graph.float_layers import FloatLayer
from edge3d.graph.nodes import (
    attribute,
    axes_of,
    dims,
    is_op,
    nodes,
    only_user,
    operand,
    producer,
)
from edge3d.ops.edge_conv import MAX_LAYERS, MAX_WIDTH, kernel_layer

LAYER_NAMES = "edge3d.layer_names"  # In the `meta` of a fused EdgeConv's output.


@dataclass(frozen=True)
class _Match:
    layers: list[tuple[np.ndarray, np.ndarray]]  # Weights and bias.
    slope: float
    ends_linear: bool
    output: ir.Value
    names: list[str]  # Of the layers.


def fuse_edge_conv(edit: Editor) -> None:
    for add in nodes(edit.model, "Add") if edit.target.has_kernels else ():
        edges = Edges.making(add.outputs[0]) or _groups_as_edges(edit, add)
        if edges is None:
            continue
        match = _match(add.outputs[0])
        if isinstance(match, str):
            edit.declined(add, match)
            continue
        (fused,) = edit.kernel(
            "FusedEdgeConv",
            *edges.inputs,
            *(array for layer in match.layers for array in kernel_layer(*layer)),
            name=match.names[-1] if match.names else "edges",
            channels=edges.channels,
            widths=[len(bias) for _, bias in match.layers],
            slope=match.slope,
            ends_linear=1 if match.ends_linear else None,
        )
        fused.meta[LAYER_NAMES] = match.names
        replace(match.output, fused)
        edit.changed(fused.producer(), "fused with its edges and their maximum")


def _groups_as_edges(edit: Editor, add: ir.Node) -> Edges | None:
    """Groups [B, Q, k, C] plus a term for each: edges whose neighbours are the points in turn."""
    shape = dims(add.outputs[0])
    is_known = len(shape) == 4 and all(isinstance(size, int) for size in shape[1:])
    if not is_known or add.outputs[0].dtype != ir.DataType.FLOAT:
        return None
    batch, count, k, channels = shape
    for groups, broadcast in (add.inputs, add.inputs[::-1]):
        centres = producer(broadcast, "Unsqueeze")
        if not groups or dims(groups) != shape or not centres or axes_of(centres) != [2]:
            continue
        if dims(operand(centres)) != [batch, count, channels]:
            continue
        points = edit.op("Reshape", groups, [0, -1, channels], shape=[batch, count * k, channels])
        sizes = edit.op("Shape", groups, shape=[3], dtype=ir.DataType.INT64, end=3)
        in_turn = edit.constant(np.arange(count * k, dtype=np.int64).reshape(count, k))
        return Edges(points, operand(centres), edit.op("Expand", in_turn, sizes, shape=shape[:3]))
    return None


def _match(edges: ir.Value) -> _Match | str:
    """The EdgeConv that starts at `edges`, or why the kernel cannot run it."""
    layers, widths, names = [], [dims(edges)[3]], []
    value, slope = activation_after(edges)
    slopes = [slope]
    while (layer := FloatLayer.of(only_user(value))) and not layer.is_conv:
        step = affine_after(layer.output, layer.axis)
        layers.append((layer.weights * step.scale.reshape(-1, 1), step(layer.bias)))
        widths.append(len(layer.bias))
        names.append(layer.node.name or "edges")
        value, slope = activation_after(step.output)
        slopes.append(slope)

    pool = only_user(value)
    if not pool:
        return "more than one node reads its edges"
    if not is_op(pool, "ReduceMax") or operand(pool) is not value:
        return f"its edges go to {pool.op_type}, which is no float layer, ReLU or maximum"
    if axes_of(pool) != [2] or attribute(pool, "keepdims", 1):
        return "its maximum does not remove the neighbours' axis alone"
    output = pool.outputs[0]
    if slopes[-1] == 1:
        output, slopes[-1] = activation_after(output)
    if len(layers) > MAX_LAYERS or (layers and max(widths) > MAX_WIDTH):
        return f"the kernel takes {MAX_LAYERS} layers after the first, of {MAX_WIDTH} channels"
    ends_linear = slopes[-1] == 1 != slopes[0]
    if len(set(slopes[:-1] if ends_linear else slopes)) > 1:
        return "its activations have different slopes"
    return _Match(layers, slopes[0], ends_linear, output, names)
