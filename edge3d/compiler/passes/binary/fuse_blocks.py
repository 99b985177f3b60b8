"""Fuses each binary residual block into one kernel, which computes only the live cells.

    PackedConvFloat -> scale, bias, activation -> + shortcut -> * mask -> PackBits  =>  PackedBlock

Any part may be missing, and they may come in any order. Values pass from block to block
channel-last, and go back to the graph's layout only for other readers.

A cell is empty where its mask is zero or, without a mask, where its window covers neither a live
cell nor padding. All empty cells have one result, which the kernel itself works out here. So the
outcome is exactly that of computing every cell.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.passes.binary.block_steps import MASKING, BlockStep, Tail, TailFinder
from edge3d.compiler.passes.binary.live_maps import Live, LiveMaps, Rows, window_of
from edge3d.compiler.passes.binary.pack_layers import WITH_ZEROS
from edge3d.graph.float_layers import FloatLayer
from edge3d.graph.nodes import attribute, constant, dims, is_op, nodes, operand, rank, users
from edge3d.ops import edge_conv, native
from edge3d.ops.binary_conv import in_blocks, unpack_words
from edge3d.ops.packed_block import StepKind
from edge3d.ops.schema import DOMAIN

_CONVOLUTIONS = ("PackedConv", "PackedConvFloat")


def fuse_blocks(edit: Editor) -> None:
    """Needs the layers as `pack_layers` leaves them, with no scale or bias in their kernels."""
    fuser = _Fuser(edit)
    for conv in nodes(edit.model, *_CONVOLUTIONS, domain=DOMAIN):
        if (
            conv not in fuser.absorbed
            and not attribute(conv, "grid_width")
            and not attribute(conv, "pool_shape")
        ):
            fuser.fuse_bits(conv) if conv.op_type == "PackedConv" else fuser.fuse_values(conv)


@dataclass(frozen=True)
class _SparseBits:
    live: Live
    empty: np.ndarray  # The words of every other cell.


@dataclass(frozen=True)
class _Block:
    conv: ir.Node
    steps: list[BlockStep]
    directions: np.ndarray | None  # Of its sign, if it has one.
    live: Live | None
    shortcut: Rows | None = None
    negated_input: ir.Value | None = None  # The bits of plus(-x), where a sign can be 0.

    @property
    def width(self) -> int:
        return attribute(self.conv, "out_channels")

    def call(self, steps: list[BlockStep], maps: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The kernel's inputs after the first, and its attributes short of the window's."""
        operands = np.array([np.broadcast_to(x.operand, self.width) for x in steps], np.float32)
        inputs = [operand(self.conv, 1), in_blocks(operands), *maps]
        if self.directions is not None:
            inputs.append(in_blocks(self.directions))
        sizes = {name: attribute(self.conv, name) for name in ("channels", "out_channels")}
        return inputs, sizes | {"steps": [int(step.kind) for step in steps]}


class _Fuser:
    def __init__(self, edit: Editor) -> None:
        self._edit, self._maps = edit, LiveMaps(edit)
        self._places = {node: place for place, node in enumerate(edit.graph)}
        self._rows: dict[ir.Value, Rows] = {}
        self._sparse_bits: dict[ir.Value, _SparseBits] = {}
        self.absorbed: set[ir.Node] = set()

    def fuse_bits(self, conv: ir.Node) -> None:
        """A layer from bits to bits gains only by skipping empty cells."""
        if live := self._reach(conv):
            width = attribute(conv, "out_channels")
            levels, flips = _array(conv, 2).ravel()[:width], unpack_words(_array(conv, 3), width)
            sign = BlockStep(StepKind.SIGN, np.where(flips, 1 - levels, levels))
            block = _Block(conv, [sign], np.where(flips, -1, 1).astype(np.float32), live)
            self._write(block, None, [conv.outputs[0]])
            self._edit.changed(conv, "computes only the cells that points can reach")

    def fuse_values(self, conv: ir.Node) -> None:
        sums, twin, reach = conv.outputs[0], None, self._reach(conv)
        on_cpu = self._edit.target.is_cpu  # No other kernel corrects for zeros.
        if on_cpu and sums.meta.get(WITH_ZEROS):
            (difference,) = users(sums)
            twin, reach = operand(difference, 1).producer(), None
            sums = users(difference.outputs[0])[0].outputs[0]
        comes_later = functools.partial(self._comes_later, conv=conv)
        tail = TailFinder(self._maps, self._rows, comes_later, on_cpu and not reach).follow(sums)
        shortcut = self._rows_of(tail.shortcut) if tail.shortcut else None
        live = tail.mask or reach
        if live and shortcut and not tail.mask and not live.covers(shortcut.live):
            self._edit.declined(conv, "computes every cell: its shortcut can differ in any")
            live = None
        if tail.obstacle:
            self._edit.declined(conv, f"ends before {tail.readers()[0].name}: {tail.obstacle}")
        if not (live or shortcut or twin or _is_a_shortcut(tail)):
            return
        block = _Block(
            conv,
            tail.steps,
            _array(tail.sign, 1) if tail.sign else None,
            live,
            shortcut,
            operand(twin) if twin else None,
        )
        self.absorbed.update([twin] if twin else [])
        gives_values = bool(tail.readers()) or tail.end.is_graph_output()
        bits = [sign.outputs[0] for sign in (tail.sign, tail.second_sign) if sign]
        self._write(block, tail.end if gives_values else None, bits)
        parts = {"shortcut": shortcut, "mask": tail.mask, "next sign": tail.sign, "zeros": twin}
        fused = ", ".join(["steps", *(name for name, part in parts.items() if part)])
        self._edit.changed(
            conv, f"is one kernel with its {fused}, on {'live' if live else 'all'} cells"
        )

    def _comes_later(self, value: ir.Value, conv: ir.Node) -> bool:
        pending, seen = [value.producer()], set()
        while pending:
            node = pending.pop()
            # A node that this pass has added stands for earlier ones.
            if node is None or node in seen or self._places.get(node, -1) < self._places[conv]:
                continue
            if is_op(node, *_CONVOLUTIONS, domain=DOMAIN):
                return True
            seen.add(node)
            pending += node.predecessors()
        return False

    def _sparse_input(self, conv: ir.Node) -> _SparseBits | None:
        if grid := self._maps.of_grid(operand(conv)):
            return _SparseBits(grid, np.zeros(grid.words, np.int32))
        return self._sparse_bits.get(operand(conv))

    def _reach(self, conv: ir.Node) -> Live | None:
        """The cells whose sums can differ from those of empty space."""
        source = self._sparse_input(conv)
        if source is None:
            return None
        empty_signs = np.where(unpack_words(source.empty, attribute(conv, "channels")), 1, -1)
        padding_differs = bool(np.any(empty_signs != attribute(conv, "pad_value", 0)))
        return self._maps.through(source.live, window_of(conv), padding_differs)

    def _rows_of(self, value: ir.Value) -> Rows:
        if value in self._rows:
            return self._rows[value]
        rows = self._edit.transpose(value, [0, *range(2, rank(value)), 1])
        return Rows(rows, None, np.zeros(dims(value)[1], np.float32))

    def _empty_result(self, block: _Block) -> list[np.ndarray]:
        """The values of a cell in empty space, and then its bits if the block has a sign."""
        kernel_shape, source = attribute(block.conv, "kernel_shape"), self._sparse_input(block.conv)
        # Without sparse input there is a mask, after which the input no longer matters.
        words = source.empty if source else np.zeros(dims(operand(block.conv))[-1], np.int32)
        cell = [1] * (1 + len(kernel_shape))
        shortcut = [block.shortcut.empty.reshape(*cell, -1)] if block.shortcut else []
        (_, *inputs), settings = block.call(block.steps or [_UNCHANGED], shortcut)
        kernel = native.kernel(
            "PackedBlock", settings | {"kernel_shape": kernel_shape, "gives_values": 1}
        )
        outputs = kernel.run_numpy(
            np.tile(words, [1, *kernel_shape, 1]), _array(block.conv, 1), *inputs
        )
        return [output.ravel() for output in outputs]

    def _write(self, block: _Block, values: ir.Value | None, bits: list[ir.Value]) -> None:
        """Makes the kernel's node, in place of these of the graph."""
        conv, live, shortcut = block.conv, block.live, block.shortcut
        maps = [part.value for part in (live, shortcut, shortcut and shortcut.live) if part]
        steps = [step for step in block.steps if step is not MASKING] or [_UNCHANGED]
        inputs, settings = block.call(steps, maps)
        empty, *empty_bits = (
            self._empty_result(block) if live else [np.zeros(block.width, np.float32)]
        )
        outputs = self._edit.kernel(
            "PackedBlock",
            operand(conv),
            *inputs,
            *empty_bits,
            *filter(None, [block.negated_input]),
            takes_zeros=1 if block.negated_input else None,
            name=conv.name,
            pad_value=attribute(conv, "pad_value"),
            sparse=int(bool(live)),
            sparse_shortcut=int(bool(shortcut and shortcut.live)),
            gives_values=int(bool(values)),
            **settings,
            **window_of(conv),
        )
        for old, new in zip(bits, outputs[bool(values) :], strict=True):
            replace(old, new)
            if live:
                self._sparse_bits[new] = _SparseBits(live, *empty_bits)
        if values:
            self._hand_back(Rows(outputs[0], live, empty), values)

    def _hand_back(self, rows: Rows, old: ir.Value) -> None:
        """Later blocks take `rows` as they are, and what nothing else reads is then dropped."""
        if rows.live is None:
            new = self._edit.transpose(rows.value, [0, rank(old) - 1, *range(1, rank(old) - 1)])
        else:
            for layer in [layer for node in users(old) if (layer := FloatLayer.of(node))]:
                if layer.is_pointwise_conv and max(layer.weights.shape) <= edge_conv.MAX_WIDTH:
                    replace(layer.output, self._scatter(rows, layer))
                    self._edit.changed(layer.node, "computes only live cells")
            new = self._scatter(rows)
        new.shape = old.shape
        replace(old, new)
        self._rows[new] = rows

    def _scatter(self, rows: Rows, layer: FloatLayer | None = None) -> ir.Value:
        assert rows.live is not None
        empty, tables, width = rows.empty, [], None
        if layer:
            weights = layer.weights.reshape(len(layer.weights), -1)
            empty, width = weights @ empty + layer.bias, len(weights)
            tables = edge_conv.kernel_layer(weights, layer.bias)
        return self._edit.kernel(
            "ScatterCells",
            *(rows.value, rows.live.value, empty, *tables),
            name=layer.node.name if layer else "scatter",
            rank=rank(rows.value) - 2,
            channels=len(rows.empty),
            out_channels=width,
        )[0]


_UNCHANGED = BlockStep(StepKind.MULTIPLY, 1.0)  # The kernel needs a step.


def _array(node: ir.Node, index: int) -> np.ndarray:
    """One of the constants that `pack_layers` gave a kernel."""
    array = constant(operand(node, index))
    assert array is not None
    return array


def _is_a_shortcut(tail: Tail) -> bool:
    """Of a later block, which will then want it channel-last."""
    return not tail.obstacle and any(
        is_op(node, "Add") and all(constant(x) is None for x in node.inputs)
        for node in tail.readers()
    )
