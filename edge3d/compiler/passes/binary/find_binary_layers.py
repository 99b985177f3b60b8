"""Finds the float layers of other tools' graphs that are binary in all but name.

A layer is binary if its input can only be +s, -s or 0 in each channel, and its weights times s
have one magnitude for each output channel. It then becomes a BinaryConv or BinaryLinear of the same
input, with a scale and a bias.

Idioms for the sign give +1, -1 or 0 at zero, and none is singled out here. The steps before the
layer are evaluated as they stand, over all that their source can hold. They are monotone, so it
is enough to look at both ends, and on each side of the places where the sign changes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.binary_layers import TAKES_ZEROS, BinaryLayer, largest_sum
from edge3d.graph.float_layers import FloatLayer, float_layers
from edge3d.graph.nodes import (
    attribute,
    constant_input,
    dims,
    is_occupancy,
    operand,
    permutation,
    producer,
    rank,
)
from edge3d.graph.sign_paths import SignPath, find_sign_input, is_flatten, trace
from edge3d.ops.binary_conv import MAX_WINDOW, to_file_bits
from edge3d.ops.schema import DOMAIN

# Straight-through weights carry the rounding of w + (alpha * sign(w) - w).
_MAGNITUDE_TOLERANCE = 1e-5


class _NotBinary(Exception):
    pass


@dataclass(frozen=True)
class _Input:
    """A layer's input, with padding and flattening taken off."""

    value: ir.Value
    axis: int
    weights: np.ndarray  # [out_channels, channels, ...], in that value's own order.
    pads: list[int]
    padded_with: float = 0.0
    is_flattened: bool = False


def find_binary_layers(edit: Editor) -> None:
    for layer in float_layers(edit.model):
        try:
            replace(layer.output, _as_binary(edit, layer))
            edit.changed(layer.node, "is a binary layer")
        except _NotBinary as reason:
            if str(reason):  # A layer with real weights is no near match.
                edit.declined(layer.node, str(reason))


def _as_binary(edit: Editor, layer: FloatLayer) -> ir.Value:
    _magnitudes(layer.weights, axes=range(2, layer.weights.ndim))  # Most layers end here, cheaply.
    found = _conv_input(layer) if layer.is_conv else _linear_input(layer)
    try:
        size, takes_zeros = _input_magnitude(found.value, found.axis)
    except _NotBinary:
        _magnitudes(layer.weights, axes=range(1, layer.weights.ndim))
        raise
    weights = found.weights * size.reshape(-1, *[1] * (found.weights.ndim - 2))
    alpha = _magnitudes(weights, axes=range(1, weights.ndim))

    x, settings = found.value, dict[str, Any](weight_shape=list(layer.weights.shape))
    if layer.is_conv:
        if found.padded_with and np.any(size != abs(found.padded_with)):
            raise _NotBinary("it is padded with a value that is neither zero nor one of its signs")
        for name in ("strides", "dilations"):
            settings[name] = attribute(layer.node, name, [1] * (weights.ndim - 2))
        if (
            max(*weights.shape[2:], *found.pads, *settings["strides"], *settings["dilations"])
            > MAX_WINDOW
        ):
            raise _NotBinary(f"its kernel, stride, dilation or padding is above {MAX_WINDOW}")
        settings |= {"pads": found.pads, "group": 1, "pad_value": int(np.sign(found.padded_with))}
    elif found.is_flattened:
        x = edit.op("Flatten", x, shape=dims(layer.input))
    op_type = "BinaryConv" if layer.is_conv else "BinaryLinear"
    sums = edit.op(
        op_type,
        x,
        to_file_bits(weights >= 0),
        shape=dims(layer.output),
        domain=DOMAIN,
        name=layer.node.name,
        **settings,
    )
    sums.meta[TAKES_ZEROS] = takes_zeros
    return edit.affine(sums, layer.axis, alpha, layer.bias)


def _magnitudes(weights: np.ndarray, axes: range) -> np.ndarray:
    sizes = np.abs(weights)
    high = sizes.max(tuple(axes), keepdims=True)
    if not np.isfinite(high).all():
        raise _NotBinary
    if (others := sizes[high - sizes > _MAGNITUDE_TOLERANCE * high]).size:
        raise _NotBinary("" if others.any() else f"its weights are signs, but {others.size} are 0")
    return np.median(sizes, tuple(axes)) if 1 in axes else high.squeeze(tuple(axes))


def _conv_input(layer: FloatLayer) -> _Input:
    node, spatial = layer.node, layer.weights.ndim - 2
    if attribute(node, "group", 1) != 1 or spatial > 3:
        raise _NotBinary("only ungrouped convolutions of up to three axes have a 1-bit kernel")
    pads = attribute(node, "pads", [0] * 2 * spatial)
    if attribute(node, "auto_pad", "NOTSET").startswith("SAME"):
        pads = _same_pads(layer)
    pad = producer(layer.input, "Pad")
    if (
        pad
        and not any(pads)
        and attribute(pad, "mode", "constant") == "constant"
        and len(pad.inputs) < 4
    ):
        amounts = constant_input(pad, 1)
        value = constant_input(pad, 2) if any(pad.inputs[2:]) else np.zeros(())
        if amounts is not None and value is not None and amounts.min() >= 0:
            leading, around = np.split(amounts.reshape(2, -1), [2], axis=1)
            if not leading.any():
                return _Input(operand(pad), 1, layer.weights, around.ravel().tolist(), value.item())
    return _Input(layer.input, 1, layer.weights, pads)


def _same_pads(layer: FloatLayer) -> list[int]:
    node, kernel, sides = layer.node, np.array(layer.weights.shape[2:]), dims(layer.input)[2:]
    if not sides or not all(isinstance(side, int) for side in sides):
        raise _NotBinary("its padding depends on the input's size")
    strides, dilations = (np.array(attribute(node, name, 1)) for name in ("strides", "dilations"))
    total = np.maximum(
        (-(-np.array(sides) // strides) - 1) * strides + (kernel - 1) * dilations + 1 - sides, 0
    )
    before = total // 2 if attribute(node, "auto_pad") == "SAME_UPPER" else total - total // 2
    return [*before.tolist(), *(total - before).tolist()]


def _linear_input(layer: FloatLayer) -> _Input:
    if not 2 <= rank(layer.input) <= 5:
        raise _NotBinary("its input needs a batch axis, and at most five axes")
    flatten = producer(layer.input, "Flatten")
    if not flatten or not is_flatten(flatten):
        return _Input(layer.input, layer.axis, layer.weights, [])
    value = operand(flatten)
    weights = layer.weights.reshape(-1, *dims(value)[1:])
    transpose = value.producer()
    if transpose and (order := permutation(transpose)) and order[0] == 0:
        value, weights = operand(transpose), weights.transpose(np.argsort(order))
    return _Input(value, 1, weights, [], is_flattened=True)


def _input_magnitude(value: ir.Value, axis: int) -> tuple[np.ndarray, bool]:
    """The s of each channel, if `value` is always +s, -s or 0, and whether it can be 0."""
    if not rank(value) or not isinstance(dims(value)[axis], int):
        raise _NotBinary("the shape of its input is not known")
    found = (
        find_sign_input(value, axis, may_flatten=False) if permutation(value.producer()) else None
    )
    path = trace(*((found.preactivation, found.axis) if found else (value, axis)), unshared=False)
    outputs = np.abs([x.evaluate(_telling_inputs(x)) for x in (path, path.negated())])
    size = outputs[0, 0]
    if np.all((outputs == size) | (outputs == 0)) and np.all((size > 0) & (size < 1e30)):
        return size, not outputs.all()
    raise _NotBinary("its weights are binary, but its input takes more than two values and zero")


def _telling_inputs(path: SignPath) -> np.ndarray:
    """[4, channels]: the source's least and greatest values, and the two where the sign changes."""
    if is_occupancy(path.source):
        return np.array([[0.0], [1.0]]) * np.ones(path.channels)
    largest = largest_sum(path.source)
    if largest is None:
        return path.floats_around_threshold()
    # Without zero padding, a sum of n signs is as odd or even as n.
    layer = BinaryLayer.making(path.source)
    has_zeros = (
        not layer
        or layer.takes_zeros
        or (
            layer.is_conv and any(layer.geometry["pads"]) and not attribute(layer.node, "pad_value")
        )
    )
    step = 1 if has_zeros else 2
    found = path.integer_thresholds(largest)
    above = found.levels + (found.levels + largest) % step
    ends = np.full(path.channels, largest)
    return np.clip([-ends, above - step, above, ends], -largest, largest) * found.directions
