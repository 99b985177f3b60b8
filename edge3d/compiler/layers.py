"""Writes the layers that `edge3d.graph` recognises, in standard operators."""

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor
from edge3d.graph.binary_layers import BinaryLayer
from edge3d.graph.edges import Edges
from edge3d.graph.nodes import dims, rank


def linear(
    edit: Editor, x: ir.Value, weights: np.ndarray, bias: np.ndarray, name: str | None
) -> ir.Value:
    """A layer on the last axis, with weights [out_channels, channels]."""
    shape = [*dims(x)[:-1], len(weights)]
    if rank(x) == 2:
        return edit.op("Gemm", x, weights, bias, shape=shape, name=name, transB=1)
    product = edit.op("MatMul", x, weights.T, shape=shape, name=name)
    return edit.affine(product, len(shape) - 1, np.ones(1), bias)


def in_float(edit: Editor, layer: BinaryLayer, x: ir.Value, scale: float = 1.0) -> ir.Value:
    """The standard operator with weights of plus or minus `scale`, applied to `x`."""
    weights = np.where(layer.weights(), scale, -scale)
    shape, name = dims(layer.sums), layer.node.name
    if layer.is_conv:
        geometry = {**layer.geometry, "group": layer.group}
        return edit.op("Conv", x, weights, shape=shape, name=name, **geometry)  # type: ignore[arg-type]
    return edit.op("MatMul", x, weights.T, shape=shape, name=name)


def gather_rows(edit: Editor, rows: ir.Value, indices: ir.Value) -> ir.Value:
    column = edit.op("Unsqueeze", indices, [rank(indices)], shape=[*dims(indices), 1])
    return edit.op("GatherND", rows, column, shape=[*dims(indices), dims(rows)[2]], batch_dims=1)


def edge_sums(edit: Editor, edges: Edges) -> ir.Value:
    batch, centres, channels = dims(edges.centre_terms)
    centre = edit.op("Unsqueeze", edges.centre_terms, [2], shape=[batch, centres, 1, channels])
    return edit.op("Add", gather_rows(edit, edges.neighbour_terms, edges.indices), centre)
