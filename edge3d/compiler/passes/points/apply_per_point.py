"""Applies the first layer of an EdgeConv or a set abstraction to each point, not to each edge.

An edge's features are neighbours' and centres' features, added, subtracted, scaled and
concatenated. A linear layer of those is a term for the neighbour plus one for the centre:

    W [x_j - x_i, x_i] + b  =  (W1 x)[j] + ((W2 - W1) x + b)[i]
"""

from dataclasses import dataclass
from dataclasses import replace as changed

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.layers import edge_sums, linear
from edge3d.graph.edges import Edges, gathered_rows
from edge3d.graph.float_layers import FloatLayer, float_layers
from edge3d.graph.nodes import (
    attribute,
    axes_of,
    constant_input,
    dims,
    is_op,
    operand,
    permutation,
    producer,
    rank,
)

_NEIGHBOUR_AXIS, _CHANNEL_AXIS = 2, 3


@dataclass(frozen=True)
class _Term:
    """`factor` times some features [B, rows, C], in the channels of an edge from `first`."""

    features: ir.Value
    indices: ir.Value | None  # None for the centre's own.
    first: int = 0
    factor: float = 1
    is_per_edge: bool = False  # Then `features` is one number of each edge, such as its length.

    @property
    def width(self) -> int:
        return 1 if self.is_per_edge else dims(self.features)[2]


def apply_per_point(edit: Editor) -> None:
    for layer in float_layers(edit.model):
        if rank(layer.input) == 4 and (layer.is_pointwise_conv or not layer.is_conv):
            _rewrite(edit, layer)


def _rewrite(edit: Editor, layer: FloatLayer) -> None:
    found = _terms(edit, layer.input)
    if found is None or found[1][layer.axis] != _CHANNEL_AXIS:
        return None
    per_edge, order = [term for term in found[0] if term.is_per_edge], found[1]
    terms = [term for term in found[0] if not term.is_per_edge]
    searches = {term.indices for term in terms if term.indices is not None}
    centres = [term for term in terms if term.indices is None]
    if len(searches) != 1 or not centres:
        return edit.declined(
            layer.node, "its input does not pair centres with one search's neighbours"
        )
    (indices,) = searches
    if any(dims(term.features)[:2] != dims(indices)[:2] for term in centres):
        return edit.declined(layer.node, "its centres are not known to be the search's queries")
    neighbours = [term for term in terms if term.indices is not None]
    if any(dims(term.features)[:2] != dims(neighbours[0].features)[:2] for term in neighbours):
        return edit.declined(layer.node, "its neighbours come from clouds of different sizes")
    edges = Edges(
        _apply(edit, layer, neighbours, np.zeros_like(layer.bias)),
        _apply(edit, layer, centres, layer.bias),
        indices,
    )
    if any(dims(term.features) != dims(indices) for term in per_edge):
        return edit.declined(layer.node, "a part of its input is not known to have each edge")
    total = edge_sums(edit, edges)
    for term in per_edge:
        column = edit.op("Unsqueeze", term.features, [3], shape=[*dims(indices), 1])
        weights = term.factor * layer.weights[:, term.first].ravel()
        total = edit.op("Add", total, edit.op("Mul", column, weights, shape=dims(total)))
    replace(layer.output, edit.transpose(total, order))
    return edit.changed(layer.node, "is applied to points, not to edges")


def _apply(edit: Editor, layer: FloatLayer, terms: list[_Term], bias: np.ndarray) -> ir.Value:
    whole = layer.weights.reshape(layer.weights.shape[:2]).astype(np.float64)
    weights: dict[ir.Value, np.ndarray] = {}
    for term in terms:
        part = term.factor * whole[:, term.first : term.first + term.width]
        weights[term.features] = weights.get(term.features, 0) + part
    total, *others = (
        linear(edit, x, w, bias * (i == 0), layer.node.name)
        for i, (x, w) in enumerate(weights.items())
    )
    for other in others:
        total = edit.op("Add", total, other)
    return total


def _terms(edit: Editor, value: ir.Value) -> tuple[list[_Term], list[int]] | None:
    """An edge tensor's terms, and which of [B, Q, k, C] each of its axes is."""
    node = value.producer()
    if node is None or rank(value) != 4:
        return None
    if (gathered := gathered_rows(value)) and isinstance(dims(gathered[0])[2], int):
        return [_Term(*gathered)], [0, 1, 2, 3]
    if (turn := permutation(node)) and (found := _terms(edit, operand(node))):
        return found[0], [found[1][axis] for axis in turn]
    if is_op(node, "Mul", "Div") and (number := constant_input(node, 1)) is not None:
        if number.size != 1 or not number.item() or not (found := _terms(edit, operand(node))):
            return None
        scale = number.item() if node.op_type == "Mul" else 1 / number.item()
        return [changed(term, factor=term.factor * scale) for term in found[0]], found[1]
    if not is_op(node, "Add", "Sub", "Concat"):
        return None

    inputs = [operand(node, index) for index in range(len(node.inputs))]
    parts = [_terms(edit, x) for x in inputs]
    order = next((part[1] for part in parts if part), None)
    if order is None or any(part and part[1] != order for part in parts):
        return None
    channel_axis = order.index(_CHANNEL_AXIS)
    is_concat = node.op_type == "Concat"
    if is_concat and attribute(node, "axis") % 4 != channel_axis:
        return None
    terms: list[_Term] = []
    first, widths = 0, set()
    for index, (x, part) in enumerate(zip(inputs, parts, strict=True)):
        own = part[0] if part else _centre_term(edit, x, order)
        own = own or (_edge_term(edit, x, order) if is_concat else [])
        if not own:
            return None
        sign = -1 if node.op_type == "Sub" and index else 1
        terms += [
            changed(term, first=term.first + first, factor=term.factor * sign) for term in own
        ]
        widths.add(width := max(term.first + term.width for term in own))
        first += width * is_concat
    return (terms, order) if is_concat or len(widths) == 1 else None


def _edge_term(edit: Editor, value: ir.Value, order: list[int]) -> list[_Term]:
    widen = producer(value, "Unsqueeze")
    if not widen or axes_of(widen) != [order.index(_CHANNEL_AXIS)] or rank(value) != 4:
        return []
    own_order = np.argsort([axis for axis in order if axis != _CHANNEL_AXIS]).tolist()
    return [_Term(edit.transpose(operand(widen), own_order), None, is_per_edge=True)]


def _centre_term(edit: Editor, value: ir.Value, order: list[int]) -> list[_Term]:
    """For a value that is the same for all of a centre's neighbours."""
    axis = order.index(_NEIGHBOUR_AXIS)

    def others(x: ir.Value) -> list[object]:
        return [size for index, size in enumerate(dims(x)) if index != axis]

    node = value.producer()
    while (
        node
        and is_op(node, "Expand", "Tile")
        and rank(operand(node)) == 4
        and others(operand(node)) == others(value)
    ):
        value = operand(node)
        node = value.producer()
    if (
        not node
        or not is_op(node, "Unsqueeze", "Reshape")
        or rank(value) != 4
        or dims(value)[axis] != 1
    ):
        return []
    features, own_order = operand(node), [x for x in order if x != _NEIGHBOUR_AXIS]
    if dims(features) != others(value) or not isinstance(
        dims(value)[order.index(_CHANNEL_AXIS)], int
    ):
        return []
    return [_Term(edit.transpose(features, np.argsort(own_order).tolist()), None)]
