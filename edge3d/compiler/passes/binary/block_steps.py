"""What follows a packed convolution, as steps of the fused block kernel.

Each node stays a step of its own, in its own place. Merging two scales would save little, and would
round differently from the graph, which can flip the next sign.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from edge3d.compiler.passes.binary.live_maps import Live, LiveMaps, Rows
from edge3d.graph.channelwise import per_channel, step_of
from edge3d.graph.nodes import (
    attribute,
    constant,
    constant_input,
    dims,
    has_one_user,
    is_op,
    operand,
    users,
)
from edge3d.ops.packed_block import MAX_STEPS, StepKind
from edge3d.ops.schema import DOMAIN


class BlockStep(NamedTuple):
    kind: StepKind
    operand: np.ndarray | float  # [channels] or a scalar.


# Stands for a mask, which makes empty cells zero. Live cells skip it.
MASKING = BlockStep(StepKind.MULTIPLY, 0.0)


@dataclass
class Tail:
    """The nodes from a convolution's sums to `end`."""

    end: ir.Value
    steps: list[BlockStep] = field(default_factory=list)
    shortcut: ir.Value | None = None
    mask: Live | None = None
    sign: ir.Node | None = None  # A PackBits node that reads one of the values on the way.
    second_sign: ir.Node | None = None  # Another, of the same value negated.
    obstacle: str | None = None  # Why it ends before something that looks like part of a block.

    def readers(self) -> list[ir.Node]:
        return [node for node in users(self.end) if node not in (self.sign, self.second_sign)]


class _Obstacle(Exception):
    pass


@dataclass
class TailFinder:
    maps: LiveMaps
    rows: dict[ir.Value, Rows]  # Of the blocks so far, by their value in the graph.
    # Whether a value waits for this convolution or a later one. An Add is then the later one's.
    comes_later: Callable[[ir.Value], bool]
    takes_two_signs: bool

    def follow(self, sums: ir.Value) -> Tail:
        tail = Tail(sums)
        try:
            while self._extend(tail):
                pass
        except _Obstacle as obstacle:
            tail.obstacle = str(obstacle)
        return tail

    def _extend(self, tail: Tail) -> bool:
        signs = [node for node in users(tail.end) if _is_sign_of_channels(node)]
        if signs and not tail.sign:
            tail.sign, *others = signs
            tail.steps.append(BlockStep(StepKind.SIGN, _table(tail.sign, 2)))
            opposite = (x for x in others if np.all(_table(x, 1) == -_table(signs[0], 1)))
            if self.takes_two_signs and not tail.mask and (second := next(opposite, None)):
                tail.second_sign = second
                tail.steps.append(BlockStep(StepKind.SECOND_SIGN, _table(second, 2)))
        readers = tail.readers()
        if len(readers) != 1 or tail.end.is_graph_output():
            return False
        (node,) = readers
        if len(tail.steps) + 4 > MAX_STEPS:  # A node takes up to two, and two signs may follow.
            raise _Obstacle(f"the kernel takes at most {MAX_STEPS} steps")
        if (steps := _channelwise(node)) is not None:
            tail.steps += steps
        elif (term := _other_variable(node, "Add", tail.end)) and not self.comes_later(term):
            self._add_shortcut(tail, node, term)
        elif factor := _other_variable(node, "Mul", tail.end):
            self._add_mask(tail, node, factor)
        elif not term and _leads_to_a_shortcut(node):
            raise _Obstacle(f"the kernel has no step for {node.op_type}")
        else:
            return False
        tail.end = node.outputs[0]
        return True

    def _add_shortcut(self, tail: Tail, node: ir.Node, term: ir.Value) -> None:
        if tail.shortcut:
            raise _Obstacle("the kernel takes only one shortcut")
        if None in dims(term) or not dims(term) == dims(tail.end) == dims(node.outputs[0]):
            raise _Obstacle("its shortcut is not known to have the shape of its result")
        rows = self.rows.get(term)
        if tail.mask and not (rows and tail.mask.covers(rows.live)):
            raise _Obstacle("its shortcut comes after the mask, and can differ in masked cells")
        tail.shortcut = term
        tail.steps.append(BlockStep(StepKind.SHORTCUT, rows.empty if rows and rows.live else 0.0))

    def _add_mask(self, tail: Tail, node: ir.Node, factor: ir.Value) -> None:
        mask = self.maps.of_mask(factor)
        batch, _, *sides = dims(tail.end)
        if mask is None or dims(factor) != [batch, 1, *sides]:
            raise _Obstacle("its factor is not a mask: a BirdsEye grid's maximum, or its MaxPool")
        if tail.mask or tail.sign:
            raise _Obstacle("a mask must come once, and before the sign")
        # Sparse values come from bits alone. Others may be NaN, which a mask would not make zero.
        if tail.shortcut and not (tail.shortcut in self.rows and self.rows[tail.shortcut].live):
            raise _Obstacle("its mask follows a shortcut that is computed for every cell")
        tail.mask = mask
        tail.steps.append(MASKING)


def _table(sign: ir.Node, index: int) -> np.ndarray:
    return np.asarray(constant_input(sign, index))


def _is_sign_of_channels(node: ir.Node) -> bool:
    return is_op(node, "PackBits", domain=DOMAIN) and attribute(node, "axis") == 1


def _other_variable(node: ir.Node, op_type: str, value: ir.Value) -> ir.Value | None:
    others = [x for x in node.inputs if x is not value and constant(x) is None]
    return others[0] if is_op(node, op_type) and others else None


def _leads_to_a_shortcut(node: ir.Node) -> bool:
    """Through nodes of one input and one user, none of which is another layer."""
    while not node.domain and has_one_user(value := node.outputs[0]):
        if dims(value) != dims(operand(node)) or is_op(node, "Conv"):
            break
        (node,) = users(value)
        if _other_variable(node, "Add", value):
            return True
    return False


def _channelwise(node: ir.Node) -> list[BlockStep] | None:
    if is_op(node, "Relu"):
        return [BlockStep(StepKind.AT_LEAST, 0.0)]
    if is_op(node, "LeakyRelu"):
        return [BlockStep(StepKind.SLOPE, attribute(node, "alpha", 0.01))]
    if is_op(node, "PRelu", "Div"):
        values = per_channel(constant_input(node, 1), operand(node), 1)
        kind = StepKind.DIVIDE if node.op_type == "Div" else StepKind.SLOPE
        return None if values is None else [BlockStep(kind, values)]
    step = step_of(node, 1)
    if step and is_op(node, "Clip"):
        limits = {
            StepKind.AT_LEAST: constant_input(node, 1),
            StepKind.AT_MOST: constant_input(node, 2),
        }
        return [BlockStep(kind, limit) for kind, limit in limits.items() if limit is not None]
    return _affine(step.scale, step.shift) if step and not step.curve else None


def _affine(scale: np.ndarray, shift: np.ndarray) -> list[BlockStep]:
    """Without a part that changes nothing."""
    scaling = [BlockStep(StepKind.MULTIPLY, scale)] if np.any(scale != 1) else []
    return scaling + ([BlockStep(StepKind.ADD, shift)] if np.any(shift != 0) else [])
