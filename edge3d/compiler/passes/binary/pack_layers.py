"""The 1-bit lowering: binary layers become kernels on packed words.

A layer whose sums reach only signs gives bits, with its pool and thresholds fused. Any other gives
its sums, for `fuse_blocks` or `fold_scales` to add to. A sign whose input is float gets a
PackBits node.

Where a sign can give 0, it is half the difference of two that cannot, so the layer runs twice:

    sign(x)  =  (plus(x) - plus(-x)) / 2        where plus(0) = +1

`fuse_blocks` then makes that one run, with a correction for each zero.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.passes.binary.live_maps import packed_occupancy
from edge3d.compiler.target import Precision
from edge3d.graph.binary_layers import BinaryLayer, binary_layers
from edge3d.graph.edges import Edges
from edge3d.graph.nodes import (
    attribute,
    attributes,
    axes_of,
    dims,
    has_one_user,
    is_op,
    producer,
    rank,
    users,
)
from edge3d.graph.sign_paths import SignInput, SignPath, find_sign_input, trace
from edge3d.ops.binary_conv import (
    MAX_WINDOW,
    WORD_BITS,
    in_blocks,
    kernel_weights,
    pack_words,
)
from edge3d.ops.schema import DOMAIN

# In the `meta` of the sums of plus(x), where those of plus(-x) are then taken away.
WITH_ZEROS = "edge3d.with_zeros"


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


def pack_layers(edit: Editor) -> None:
    if Precision.INT1 not in edit.target.precision:
        return
    layers = []
    for layer in binary_layers(edit.model):
        if obstacle := why_not_packed(layer):
            edit.declined(layer.node, obstacle)
        else:
            layers.append(layer)
    packer = _Packer(edit, layers)
    # From the outputs back, so that a layer is taken as bits before it is taken as floats.
    replacements = [packer.floats(layer) for layer in reversed(layers) if layer not in packer.fused]
    for old, new in replacements:
        replace(old, new)


@dataclass(frozen=True)
class _Call:
    """A kernel node short of its outputs."""

    op_type: str
    inputs: list[Any]
    attributes: dict[str, Any]


class _Packer:
    def __init__(self, edit: Editor, layers: list[BinaryLayer]) -> None:
        self._edit = edit
        self._inputs = {
            layer: find_sign_input(layer.input, layer.axis, may_flatten=not layer.is_conv)
            for layer in layers
        }
        self._bits: dict[tuple[ir.Value, int, bool], ir.Value] = {}
        self.fused: set[BinaryLayer] = set()

    def floats(self, layer: BinaryLayer) -> tuple[ir.Value, ir.Value]:
        """A value of the graph, and its replacement."""
        values = self._sums(layer, negated=False)
        if layer.takes_zeros:
            difference = self._edit.op("Sub", values, self._sums(layer, negated=True))
            values.meta[WITH_ZEROS] = True
            values = self._edit.op("Mul", difference, np.array(0.5))
        self._edit.changed(layer.node, "runs on bits and gives floats")
        return layer.sums, values

    def _sums(self, layer: BinaryLayer, *, negated: bool) -> ir.Value:
        call = self._call(layer, layer.weights(), negated)
        tables = [in_blocks(np.full(layer.weight_shape[0], x)) for x in (1.0, 0.0)]
        (values,) = self._edit.kernel(
            f"{call.op_type}Float", *call.inputs, *tables, name=layer.node.name, **call.attributes
        )
        values.shape = layer.sums.shape
        return values

    def _call(self, layer: BinaryLayer, weights: np.ndarray, negated: bool = False) -> _Call:
        source = self._inputs[layer]
        bits_of = functools.partial(self._input_bits, source, layer.takes_zeros, negated)
        out_channels, channels, *kernel = weights.shape
        if not layer.is_conv:
            flatten = dims(source.preactivation)[2:] if source.is_flattened else []
            weights = weights.reshape(out_channels, -1, *flatten)
            sizes = {"channels": weights.shape[1], "out_channels": out_channels}
            packed = kernel_weights(np.moveaxis(weights, 1, -1))
            rows = {"row_axes": layer.axis, "flatten": flatten}
            return _Call("PackedLinear", [bits_of(), packed], sizes | rows)

        given: dict[str, Any] = {"channels": channels, "out_channels": out_channels}
        given |= {"kernel_shape": kernel, "pad_value": attribute(layer.node, "pad_value")}
        if negated and given["pad_value"]:
            given["pad_value"] *= -1
        given |= layer.geometry
        if _reads_grid(layer) and not source.layout and not layer.takes_zeros:
            packed = kernel_weights(weights.reshape(out_channels, kernel[0], -1))
            given["grid_width"] = dims(source.preactivation)[-1]
            return _Call("PackedConv", [self._grid_bits(source.preactivation), packed], given)
        packed = kernel_weights(np.moveaxis(weights, 1, -1))
        return _Call("PackedConv", [bits_of(), packed], given)

    def _input_bits(self, source: SignInput, takes_zeros: bool, negated: bool) -> ir.Value:
        key = (source.preactivation, source.axis, negated)
        if key not in self._bits:
            path = trace(source.preactivation, source.axis, unshared=True)
            if takes_zeros:
                path = path.negated().without_pool() if negated else path.without_pool()
                self._bits[key] = self._pack(path.source, path.axis, *path.float_thresholds())
            else:
                self._bits[key] = self._fused_bits(path) or self._packed_floats(path.without_pool())
        bits = self._bits[key]
        for cut in [node for node in source.layout if node.op_type == "Slice"]:
            bits = self._edit.repeat(cut, bits, [*dims(cut.outputs[0])[:-1], dims(bits)[-1]])
        return bits

    def _packed_floats(self, path: SignPath) -> ir.Value:
        if path.axis == 3 and (edges := Edges.making(path.preactivation)):
            channels = edges.channels
            return self._edit.kernel("PackEdges", *edges.inputs, name="edges", channels=channels)[0]
        grid = producer(path.source, "BirdsEye", domain=DOMAIN)
        if grid and path.axis == 1 and _is_plus_where_occupied(path):
            return packed_occupancy(self._edit, grid)
        return self._pack(path.source, path.axis, *path.float_thresholds())

    def _pack(self, x: ir.Value, axis: int, directions: np.ndarray, levels: np.ndarray) -> ir.Value:
        layout: dict[str, Any] = {"channels": len(levels), "rank": rank(x), "axis": axis}
        return self._edit.kernel("PackBits", x, directions, levels, name="pack", **layout)[0]

    def _grid_bits(self, preactivation: ir.Value) -> ir.Value:
        """[batch, x, y, words], with z along the bits."""
        path = trace(preactivation, 1, unshared=True).without_pool()
        batch, _, *sides = dims(preactivation)
        voxelize = producer(path.source, "Voxelize", domain=DOMAIN)
        if voxelize and _is_plus_where_occupied(path):
            return self._edit.kernel(
                "VoxelizeBits", *voxelize.inputs, name=voxelize.name, **attributes(voxelize)
            )[0]
        directions, levels = (np.repeat(x, sides[2]) for x in path.float_thresholds())
        grid = self._edit.op("Squeeze", path.source, [1], shape=[batch, *sides])
        return self._pack(grid, 3, directions, levels)

    def _fused_bits(self, path: SignPath) -> ir.Value | None:
        layer = BinaryLayer.making(path.source)
        if layer is None or layer not in self._inputs or layer.axis != path.source_axis:
            return None
        if layer.takes_zeros:
            self._edit.declined(layer.node, "gives no bits: its input can be zero")
            return None
        is_alone = path.source is path.preactivation or has_one_user(path.source)
        if not is_alone or not self._reaches_only_signs(path.preactivation):
            self._edit.declined(layer.node, "gives no bits: more than signs read its result")
            return None
        pool = _pool_attributes(layer, path.pool)
        if pool is None:
            self._edit.declined(layer.node, "gives no bits: the kernel cannot do its pool")
            return None

        found = path.integer_thresholds(layer.products)
        weights = layer.weights()
        weights[found.directions < 0] ^= True
        call = self._call(layer, weights)
        pools_rows = bool(pool) and not layer.is_conv
        if pools_rows:  # As a convolution of one tap, which leaves an axis of one.
            sizes = {name: call.attributes[name] for name in ("channels", "out_channels")}
            call = _Call(
                "PackedConv", call.inputs, sizes | {"kernel_shape": [1] * (layer.axis - 1)}
            )
        self.fused.add(layer)
        self._edit.changed(layer.node, "runs from bits to bits")
        (bits,) = self._edit.kernel(
            call.op_type,
            *call.inputs,
            in_blocks(found.levels.astype(np.int32)),
            pack_words(found.flips),
            name=layer.node.name,
            **call.attributes,
            **pool,
        )
        if rank(bits) == rank(path.preactivation):
            return bits
        return self._edit.op("Squeeze", bits, [-2], shape=[*dims(bits)[:-2], dims(bits)[-1]])

    def _reaches_only_signs(self, preactivation: ir.Value) -> bool:
        """Otherwise the layer would run twice: once for bits and once for floats."""
        readers = [
            (layer, found)
            for layer, found in self._inputs.items()
            if found.preactivation is preactivation
        ]
        allowed = {node for layer, found in readers for node in (layer.node, *found.layout)}
        values = [
            preactivation,
            *(node.outputs[0] for _, found in readers for node in found.layout),
        ]
        return all(not x.is_graph_output() and allowed.issuperset(users(x)) for x in values)


def _is_plus_where_occupied(path: SignPath) -> bool:
    empty, occupied = path.is_plus(np.array([[0.0], [1.0]]))
    return bool(np.all(occupied & ~empty))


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
