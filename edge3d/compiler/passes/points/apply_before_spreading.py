"""Applies a layer to features before they are spread over more points, not after.

W [x, repeat(g)]  ->  W1 x + W2 g             a global feature beside each point's own
W [x, blend(f)]   ->  W1 x + blend(W2 f)      features interpolated from a coarser cloud
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.layers import gather_rows, linear
from edge3d.graph.blends import Blend
from edge3d.graph.float_layers import FloatLayer, float_layers
from edge3d.graph.nodes import attribute, dims, operand, producer, rank
from edge3d.graph.sizes import before_repeating

# Features from before they are spread, and how to spread what is made of them.
_Source = tuple[ir.Value, Callable[[ir.Value], ir.Value]]


def apply_before_spreading(edit: Editor) -> None:
    # From the last, so that a rewrite leaves the inputs of those still to come as they are.
    for layer in reversed(float_layers(edit.model)):
        if not layer.is_conv and rank(layer.input) > 2:
            _rewrite(edit, layer)


def _rewrite(edit: Editor, layer: FloatLayer) -> None:
    join, parts = producer(layer.input, "Concat"), [layer.input]
    if join and attribute(join, "axis") % rank(layer.input) == layer.axis:
        parts = [operand(join, index) for index in range(len(join.inputs))]
    widths: list[Any] = [dims(x)[-1] if rank(x) else "" for x in parts]
    if not all(isinstance(x, int) for x in widths):
        return
    blends = [_blended(edit, x) for x in parts]
    sources = [blend or _repeated(x) for blend, x in zip(blends, parts, strict=True)]
    # Some term must have every point, for the others to be broadcast against.
    if not any(sources) or (all(sources) and not any(blends)):
        return
    columns = np.split(layer.weights, np.cumsum(widths)[:-1], axis=1)
    terms = [(*x, w) for x, w in zip(sources, columns, strict=True) if x]
    if plain := [index for index, x in enumerate(sources) if not x]:
        weights = np.concatenate([columns[index] for index in plain], 1)
        x, *others = (parts[index] for index in plain)
        shape = [*dims(x)[:-1], weights.shape[1]]
        x = edit.op("Concat", x, *others, shape=shape, axis=layer.axis) if others else x
        terms.insert(0, (x, _as_it_is, weights))
    # The weights of a blend need not add up to one, so the bias cannot go through it.
    biased = next((i for i, term in enumerate(terms[::-1]) if term[1] is _as_it_is), None)
    results = [
        spread(linear(edit, x, w, layer.bias * (i == biased), layer.node.name))
        for i, (x, spread, w) in enumerate(terms[::-1])
    ]
    total = functools.reduce(lambda a, b: edit.op("Add", b, a, shape=dims(layer.output)), results)
    replace(layer.output, edit.affine(total, layer.axis, np.ones(1), layer.bias * (biased is None)))
    edit.changed(layer.node, "is applied before its input is spread over more points")


def _as_it_is(x: ir.Value) -> ir.Value:
    return x


def _repeated(value: ir.Value) -> _Source | None:
    x = before_repeating(value)
    return (x, _as_it_is) if dims(x) != dims(value) and dims(x)[-1] == dims(value)[-1] else None


def _blended(edit: Editor, value: ir.Value) -> _Source | None:
    blend = Blend.making(value)
    if not blend or dims(blend.features)[1] == dims(value)[1]:
        return None

    def spread(features: ir.Value) -> ir.Value:
        weighted = edit.op("Mul", gather_rows(edit, features, blend.indices), blend.weights)
        shape = [*dims(value)[:2], dims(features)[2]]
        return edit.op("ReduceSum", weighted, [2], shape=shape, keepdims=0)

    return blend.features, spread
