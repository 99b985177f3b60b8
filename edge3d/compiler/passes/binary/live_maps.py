"""Which cells of a map can differ from its empty value (plugins/ops/live_cells).

The occupied columns of a BirdsEye grid are live, and so is each window that covers a live cell.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor
from edge3d.graph.nodes import (
    attribute,
    attributes,
    axes_of,
    dims,
    is_op,
    operand,
    producer,
    users,
)
from edge3d.ops.binary_conv import MAX_WINDOW
from edge3d.ops.schema import DOMAIN

WINDOW_ATTRIBUTES = ("kernel_shape", "strides", "dilations", "pads")


@dataclass(frozen=True)
class Live:
    value: ir.Value  # A live map, or a packed grid.
    words: int = 0  # In each cell of a packed grid.
    inner: "Live | None" = None  # All of whose cells are among these.

    def covers(self, other: "Live | None") -> bool:
        return other is self or (self.inner is not None and self.inner.covers(other))


@dataclass(frozen=True)
class Rows:
    """A block's values, channel-last. With `live`, the other cells are `empty` and have no row."""

    value: ir.Value
    live: Live | None
    empty: np.ndarray  # [channels]


def packed_occupancy(edit: Editor, birds_eye: ir.Node) -> ir.Value:
    """The bits of a BirdsEye node's grid, made only once."""
    points, grid = operand(birds_eye), attributes(birds_eye)
    for node in users(points):
        if is_op(node, "BirdsEyeBits", domain=DOMAIN) and attributes(node) == grid:
            return node.outputs[0]
    return edit.kernel("BirdsEyeBits", points, name=birds_eye.name, **grid)[0]


class LiveMaps:
    """Makes each map once, so that blocks with the same cells share it."""

    def __init__(self, edit: Editor) -> None:
        self._edit = edit
        self._made: dict[tuple[ir.Value, str], Live] = {}

    def of_grid(self, bits: ir.Value) -> Live | None:
        if not producer(bits, "BirdsEyeBits", domain=DOMAIN):
            return None
        return self._made.setdefault((bits, ""), Live(bits, dims(bits)[-1]))

    def of_mask(self, mask: ir.Value) -> Live | None:
        """The cells where `mask` is 1, if it is known to be 0 in all others."""
        live = self._ones_in(mask)
        return self.through(live, {"kernel_shape": [1, 1]}) if live and live.words else live

    def _ones_in(self, mask: ir.Value) -> Live | None:
        if pool := producer(mask, "MaxPool"):
            window = window_of(pool)
            is_plain = attribute(pool, "auto_pad", "NOTSET") in ("NOTSET", "VALID")
            fits = max(max(sizes) for sizes in window.values()) <= MAX_WINDOW
            if not is_plain or not fits or attribute(pool, "ceil_mode"):
                return None
            finer = self._ones_in(operand(pool))
            return finer and self.through(finer, window)
        reduction = producer(mask, "ReduceMax")
        if not reduction or axes_of(reduction) != [1] or not attribute(reduction, "keepdims", 1):
            return None
        grid = producer(operand(reduction), "BirdsEye", domain=DOMAIN)
        return self.of_grid(packed_occupancy(self._edit, grid)) if grid else None

    def through(self, live: Live, window: dict[str, Any], padding_is_live: bool = False) -> Live:
        settings = window | {"words": live.words, "padding_is_live": int(padding_is_live)}
        key = (live.value, str(settings))
        if key not in self._made:
            (value,) = self._edit.kernel("LiveCells", live.value, name="live", **settings)
            self._made[key] = Live(value, inner=live if _has_own_cell(window) else None)
        return self._made[key]


def window_of(node: ir.Node) -> dict[str, Any]:
    return {name: attribute(node, name) for name in WINDOW_ATTRIBUTES if attribute(node, name)}


def _has_own_cell(window: dict[str, Any]) -> bool:
    """Whether the map keeps its size, and each window has a tap on the cell that it gives."""
    kernel, dilations = np.array(window["kernel_shape"]), np.array(window.get("dilations", 1))
    before, after = np.reshape(window.get("pads", [0, 0]), (2, -1))
    keeps_size = (before + after == (kernel - 1) * dilations) & np.equal(
        window.get("strides", 1), 1
    )
    return bool(np.all(keeps_size & (before % dilations == 0)))
