"""The 1-bit lowering: binary layers become kernels on packed words.

A layer whose sums reach only signs gives bits, with its pool and thresholds fused. Any other gives
floats, with its scale and bias fused. A sign whose input is float gets a PackBits node.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from edge3d.ops.binary_conv import WORD_BITS, in_blocks, kernel_weights, pack_words, words_for
from edge3d.ops.dispatch import DOMAIN
from edge3d.passes.binary_layers import BinaryLayer, binary_layers
from edge3d.passes.channelwise import affine_after
from edge3d.passes.edges import Edges
from edge3d.passes.graph import (
    Emitter,
    attribute,
    attributes,
    axes_of,
    dims,
    is_op,
    is_private,
    producer,
    rank,
    replace,
    tidy,
    users,
)
from edge3d.passes.sign_paths import SignInput, SignPath, find_tip, trace

_INT32 = ir.DataType.INT32
MAX_WINDOW = 1024  # The kernels' limit on a kernel, stride, dilation, padding or pool.


def why_not_packed(layer: BinaryLayer) -> str | None:
    if layer.group != 1:
        return "grouped convolutions have no 1-bit kernel"
    if layer.is_conv:
        sizes = [*layer.weight_shape[2:], *(n for v in layer.geometry.values() for n in v)]
        if max(sizes) > MAX_WINDOW:
            return f"its kernel, stride, dilation or padding is above {MAX_WINDOW}"
    if not 2 <= rank(layer.sums) <= 5:
        return "its input needs a batch axis, and at most five axes"
    return None


def pack_layers(model: ir.Model) -> None:
    """Lowers every binary layer that `why_not_packed` passes."""
    layers = [layer for layer in binary_layers(model) if not why_not_packed(layer)]
    packer = _Packer(Emitter(model), layers)
    # From the outputs back, so that a layer is taken as bits before it is taken as floats.
    replacements = [packer.floats(layer) for layer in reversed(layers) if layer not in packer.fused]
    for old, new in replacements:
        replace(old, new)
    tidy(model)


@dataclass(frozen=True)
class _Call:
    """A kernel node short of its outputs."""

    op_type: str
    inputs: list[Any]
    attributes: dict[str, Any]


class _Packer:
    def __init__(self, emit: Emitter, layers: list[BinaryLayer]) -> None:
        self._emit = emit
        self._inputs = {
            layer: find_tip(layer.input, layer.axis, may_flatten=not layer.is_conv)
            for layer in layers
        }
        self._bits: dict[tuple[ir.Value, int], ir.Value] = {}
        self.fused: set[BinaryLayer] = set()

    def floats(self, layer: BinaryLayer) -> tuple[ir.Value, ir.Value]:
        """A value of the graph, and its replacement."""
        step, channels = affine_after(layer.sums, layer.axis), layer.weight_shape[0]
        call = self._call(layer, layer.weights())
        tables = [in_blocks(np.broadcast_to(x, channels)) for x in (step.scale, step.shift)]
        return step.output, self._emit.op(
            f"{call.op_type}Float",
            *call.inputs,
            *tables,
            shape=dims(layer.sums),
            dtype=ir.DataType.FLOAT,
            domain=DOMAIN,
            name=layer.node.name,
            **call.attributes,
        )

    def _call(self, layer: BinaryLayer, weights: np.ndarray) -> _Call:
        source = self._inputs[layer]
        out_channels, channels, *kernel = weights.shape
        if not layer.is_conv:
            flatten = dims(source.tip)[2:] if source.is_flattened else []
            weights = weights.reshape(out_channels, -1, *flatten)
            sizes = {"channels": weights.shape[1], "out_channels": out_channels}
            packed = kernel_weights(np.moveaxis(weights, 1, -1))
            rows = {"row_axes": layer.axis, "flatten": flatten}
            return _Call("PackedLinear", [self._input_bits(source), packed], sizes | rows)

        given: dict[str, Any] = {"channels": channels, "out_channels": out_channels}
        given |= {"kernel_shape": kernel, "pad_value": attribute(layer.node, "pad_value")}
        given |= layer.geometry
        if _reads_grid(layer) and not source.layout:
            packed = kernel_weights(weights.reshape(out_channels, kernel[0], -1))
            given["grid_width"] = dims(source.tip)[-1]
            return _Call("PackedConv", [self._grid_bits(source.tip), packed], given)
        packed = kernel_weights(np.moveaxis(weights, 1, -1))
        return _Call("PackedConv", [self._input_bits(source), packed], given)

    def _input_bits(self, source: SignInput) -> ir.Value:
        key = (source.tip, source.axis)
        if key not in self._bits:
            path = trace(*key, private=True)
            self._bits[key] = self._fused_bits(path) or self._packed_floats(path.without_pool())
        bits = self._bits[key]
        for cut in [node for node in source.layout if node.op_type == "Slice"]:
            bits = self._emit.repeat(cut, bits, _packed_shape(cut.outputs[0], source.axis))
        return bits

    def _packed_floats(self, path: SignPath) -> ir.Value:
        if path.axis == 3 and (edges := Edges.making(path.tip)):
            return self._emit.op(
                "PackEdges",
                *edges.inputs,
                shape=_packed_shape(path.tip, 3),
                dtype=_INT32,
                domain=DOMAIN,
                name="edges",
                channels=edges.channels,
            )
        return self._pack(path.source, path.axis, *path.float_thresholds())

    def _pack(self, x: ir.Value, axis: int, directions: np.ndarray, levels: np.ndarray) -> ir.Value:
        return self._emit.op(
            "PackBits",
            x,
            directions,
            levels,
            shape=_packed_shape(x, axis),
            dtype=_INT32,
            domain=DOMAIN,
            name="pack",
            channels=len(levels),
            rank=rank(x),
            axis=axis,
        )

    def _grid_bits(self, tip: ir.Value) -> ir.Value:
        """[batch, x, y, words], with z along the bits."""
        path = trace(tip, 1, private=True).without_pool()
        batch, _, *sides = dims(tip)
        shape = [batch, *sides[:2], words_for(sides[2])]
        voxelize = producer(path.source, "Voxelize", domain=DOMAIN)
        if voxelize and path.is_plus(np.array([[0.0], [1.0]])).ravel().tolist() == [False, True]:
            return self._emit.node(
                "VoxelizeBits",
                voxelize.inputs,
                [(_INT32, shape)],
                domain=DOMAIN,
                name=voxelize.name,
                **attributes(voxelize),
            )[0]
        directions, levels = (np.repeat(x, sides[2]) for x in path.float_thresholds())
        grid = self._emit.op("Squeeze", path.source, [1], shape=[batch, *sides])
        return self._pack(grid, 3, directions, levels)

    def _fused_bits(self, path: SignPath) -> ir.Value | None:
        layer = BinaryLayer.making(path.source)
        if layer is None or layer not in self._inputs or layer.axis != path.source_axis:
            return None
        is_alone = path.source is path.tip or is_private(path.source)
        if not is_alone or not self._reaches_only_signs(path.tip):
            return None
        pool = _pool_attributes(layer, path.pool)
        if pool is None:
            return None

        found = path.integer_thresholds(layer.products)
        weights = layer.weights()
        weights[found.directions < 0] ^= True
        call = self._call(layer, weights)
        shape = _packed_shape(path.tip, path.axis)
        pools_rows = bool(pool) and not layer.is_conv
        if pools_rows:  # As a convolution of one tap, which leaves an axis of one.
            sizes = {name: call.attributes[name] for name in ("channels", "out_channels")}
            call = _Call(
                "PackedConv", call.inputs, sizes | {"kernel_shape": [1] * (layer.axis - 1)}
            )
        self.fused.add(layer)
        bits = self._emit.op(
            call.op_type,
            *call.inputs,
            in_blocks(found.levels.astype(np.int32)),
            pack_words(found.flips),
            shape=[*shape[: layer.axis - 1], 1, shape[-1]] if pools_rows else shape,
            domain=DOMAIN,
            name=layer.node.name,
            **call.attributes,
            **pool,
        )
        return (
            bits if rank(bits) == len(shape) else self._emit.op("Squeeze", bits, [-2], shape=shape)
        )

    def _reaches_only_signs(self, tip: ir.Value) -> bool:
        """Otherwise the layer would run twice: once for bits and once for floats."""
        readers = [(layer, found) for layer, found in self._inputs.items() if found.tip is tip]
        allowed = {node for layer, found in readers for node in (layer.node, *found.layout)}
        values = [tip, *(node.outputs[0] for _, found in readers for node in found.layout)]
        return all(not x.is_graph_output() and allowed.issuperset(users(x)) for x in values)


def _packed_shape(value: ir.Value, axis: int) -> list[Any]:
    shape = dims(value)
    channels = shape.pop(axis)
    return [*shape, words_for(channels)]


def _reads_grid(layer: BinaryLayer) -> bool:
    _, channels, *kernel = layer.weight_shape
    return (
        (channels, len(kernel)) == (1, 3)
        and kernel[1] * kernel[2] <= WORD_BITS
        and not any(layer.geometry["pads"])
        and layer.geometry["dilations"][1:] == [1, 1]
        and isinstance(dims(layer.input)[-1], int)
    )


def _pool_attributes(layer: BinaryLayer, pool: ir.Node | None) -> dict[str, Any] | None:
    """None if the kernel cannot do this pool."""
    if pool is None:
        return {}
    if is_op(pool, "MaxPool"):
        is_plain = (
            not any(attribute(pool, "pads", []))
            and not attribute(pool, "ceil_mode")
            and set(attribute(pool, "dilations", [1])) == {1}
            and attribute(pool, "auto_pad", "NOTSET") in ("NOTSET", "VALID")
        )
        window, strides = attribute(pool, "kernel_shape"), attribute(pool, "strides", [])
        fits = layer.is_conv and is_plain and max(window + strides) <= MAX_WINDOW
        return {"pool_shape": window, "pool_strides": strides} if fits else None
    *outer, rows, _ = dims(layer.sums)
    over_last_rows = not layer.is_conv and outer and axes_of(pool) == [len(outer)]
    if over_last_rows and isinstance(rows, int) and rows <= MAX_WINDOW:
        window = [*[1] * (len(outer) - 1), rows]
        return {"pool_shape": window, "pool_strides": window}
    return None
