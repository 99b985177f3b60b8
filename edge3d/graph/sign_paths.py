"""What lies between a sign and the value that decides it, and the threshold that it amounts to.

    source -> steps -> max pool -> steps -> preactivation -> flatten or slice -> sign

Every step is monotone, so for each channel the sign changes at most once as the pooled source
grows, and bisection in float64 finds where. If the steps before the pool fall, the pool picks the
least source: that is the greatest of the negated source, so such a channel is negated first. If the
steps after it fall (a negative gamma), the bit is flipped. If they are flat (a zero gamma), the
threshold lies at one end of the range and the bit is constant.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from edge3d.graph.channelwise import Step, apply, sign_source, steps_before
from edge3d.graph.nodes import (
    attribute,
    axes_of,
    dims,
    has_one_user,
    is_op,
    operand,
    permutation,
    producer,
    rank,
    users,
)

_LARGEST_KEY = int(np.finfo(np.float32).max.view(np.int32))


@dataclass(frozen=True)
class Thresholds:
    """bit = (pool(source * directions) >= levels) != flips, for each channel."""

    directions: np.ndarray
    levels: np.ndarray
    flips: np.ndarray


@dataclass(frozen=True)
class SignPath:
    source: ir.Value
    source_axis: int
    before_pool: list[Step]
    pool: ir.Node | None
    after_pool: list[Step]
    preactivation: ir.Value
    axis: int  # Of the preactivation's channels.

    @property
    def channels(self) -> int:
        return dims(self.preactivation)[self.axis]

    def without_pool(self) -> "SignPath":
        if self.pool is None:
            return self
        pooled = self.pool.outputs[0]
        return SignPath(pooled, self.axis, [], None, self.after_pool, self.preactivation, self.axis)

    def negated(self) -> "SignPath":
        """Its bit is set where the preactivation is at most zero."""
        flip = Step(self.preactivation, self.preactivation, np.array(-1.0), np.array(0.0))
        return replace(self, after_pool=[*self.after_pool, flip])

    def evaluate(self, pooled_source: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return apply(self.before_pool + self.after_pool, pooled_source)

    def is_plus(self, pooled_source: np.ndarray) -> np.ndarray:
        return self.evaluate(pooled_source) >= 0

    def integer_thresholds(self, largest: int) -> Thresholds:
        """For a source of whole numbers from -largest to largest."""
        directions = np.ones(self.channels)
        for step in self.before_pool:
            directions = np.where(step.scale < 0, -directions, directions)
        levels, flips = _bisect(
            lambda sums: self.is_plus(sums * directions), largest, self.channels
        )
        return Thresholds(directions, levels, flips)

    def nearly_ties(self, found: Thresholds, largest: int) -> bool:
        """Whether a threshold is so near a whole number that float32 could put it either side."""
        below, above = (self.evaluate((found.levels + x) * found.directions) for x in (-1, 0))
        rounding = np.abs(above - below) * max(largest, 16) * 2.0**-22
        has_steps = bool(self.before_pool or self.after_pool)
        return has_steps and bool(np.any(np.minimum(np.abs(below), np.abs(above)) < rounding))

    def float_thresholds(self) -> tuple[np.ndarray, np.ndarray]:
        """Float32 (directions, levels) with bit = source * directions >= levels. NaN gives -1."""
        assert self.pool is None
        keys, flips = self._bisect_floats()
        # Below a level is the same as at or below the float before it.
        keys = np.where(flips, 1 - keys, keys)
        levels = np.where(keys <= -_LARGEST_KEY, -np.inf, _nth_float(keys))
        return np.where(flips, -1, 1).astype(np.float32), levels.astype(np.float32)

    def floats_around_threshold(self) -> np.ndarray:
        """[4, channels]: the least float32, the two where the sign changes, and the greatest."""
        keys, _ = self._bisect_floats()
        ends = np.full(self.channels, _LARGEST_KEY)
        return _nth_float(np.array([-ends, keys - 1, np.minimum(keys, ends), ends]))

    def _bisect_floats(self) -> tuple[np.ndarray, np.ndarray]:
        return _bisect(lambda keys: self.is_plus(_nth_float(keys)), _LARGEST_KEY, self.channels)


def _bisect(
    is_plus: Callable[[np.ndarray], np.ndarray], largest: int, channels: int
) -> tuple[np.ndarray, np.ndarray]:
    """The first integer whose bit differs from that of -largest, and that first bit."""
    low, high = np.full(channels, -largest), np.full(channels, largest + 1)
    first_bit = is_plus(low)
    while np.any(high - low > 1):
        middle = (low + high) // 2
        changed = is_plus(middle) != first_bit
        low, high = np.where(changed, low, middle), np.where(changed, middle, high)
    return high, first_bit


def _nth_float(keys: np.ndarray) -> np.ndarray:
    """Float32 values in order: key 0 is zero, and key n the nth above it."""
    return np.sign(keys) * np.abs(keys).astype(np.int32).view(np.float32).astype(np.float64)


def trace(preactivation: ir.Value, axis: int, *, unshared: bool) -> SignPath:
    """Goes back as far as it can. With `unshared`, past nothing that others use."""
    after_pool = steps_before(preactivation, axis, unshared=unshared)
    pooled = after_pool[0].input if after_pool else preactivation
    pool = pooled.producer()
    source_axis = _axis_before_pool(pool, axis)
    if (
        pool is None
        or source_axis is None
        or (unshared and pooled is not preactivation and not has_one_user(pooled))
    ):
        return SignPath(pooled, axis, [], None, after_pool, preactivation, axis)
    unpooled = operand(pool)
    shared = unshared and not has_one_user(unpooled)
    before_pool = [] if shared else steps_before(unpooled, source_axis, unshared=unshared)
    source = before_pool[0].input if before_pool else unpooled
    return SignPath(source, source_axis, before_pool, pool, after_pool, preactivation, axis)


def _axis_before_pool(node: ir.Node | None, axis: int) -> int | None:
    if node is None:
        return None
    if is_op(node, "MaxPool", "GlobalMaxPool"):
        has_indices = any(users(output) for output in node.outputs[1:])
        return axis if axis == 1 and not has_indices else None
    if is_op(node, "ReduceMax") and (axes := axes_of(node)):
        if attribute(node, "keepdims", 1):
            return None if axis in axes else axis
        return [kept for kept in range(rank(operand(node))) if kept not in axes][axis]
    return None


@dataclass(frozen=True)
class SignInput:
    """How a sign's input is cut from a preactivation without changing any value."""

    preactivation: ir.Value
    axis: int
    layout: list[ir.Node]  # A flatten, a move of the channels, or slices of a channel-last tensor.

    @property
    def is_flattened(self) -> bool:
        return bool(self.layout) and self.layout[0].op_type in ("Flatten", "Reshape")


def find_sign_input(value: ir.Value, axis: int, *, may_flatten: bool) -> SignInput:
    while (unsigned := sign_source(value)) is not None:
        value = unsigned
    flatten = producer(value, "Flatten", "Reshape")
    if may_flatten and flatten and is_flatten(flatten):
        return SignInput(operand(flatten), 1, [flatten])
    transpose = value.producer()
    if transpose and (order := permutation(transpose)) and order[0] == 0:
        others = order[:axis] + order[axis + 1 :]
        if others == sorted(others):  # Bits are channel-last on either side of it.
            return SignInput(operand(transpose), order[axis], [transpose])
    layout: list[ir.Node] = []
    while axis == rank(value) - 1 and (cut := producer(value, "Slice")):
        if axis in (axes_of(cut, 3) or [axis]):
            break
        layout.insert(0, cut)
        value = operand(cut)
    return SignInput(value, axis, layout)


def is_flatten(node: ir.Node) -> bool:
    """Whether `node` turns [batch, channels, *space] of a known size into [batch, features]."""
    item, flat = dims(operand(node))[1:], dims(node.outputs[0])[1:]
    is_known = 1 < len(item) <= 4 and all(isinstance(size, int) for size in item)
    return is_op(node, "Flatten", "Reshape") and is_known and flat == [math.prod(item)]
