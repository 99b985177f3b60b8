"""Runs of nodes that treat each channel alone, such as scale, bias, batch norm and ReLU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge3d.graph.nodes import (
    attribute,
    constant,
    constant_input,
    dims,
    has_one_user,
    is_op,
    only_user,
    operand,
    producer,
    rank,
    users,
)


@dataclass(frozen=True)
class Step:
    """A monotone function, in float64: x * scale + shift, then perhaps a curve."""

    input: ir.Value
    output: ir.Value
    scale: np.ndarray  # [channels] or a scalar, as is shift.
    shift: np.ndarray
    curve: Callable[[np.ndarray], np.ndarray] | None = None  # Non-decreasing.

    def __call__(self, x: np.ndarray) -> np.ndarray:
        y = x * self.scale + self.shift
        return self.curve(y) if self.curve else y


_ONE, _ZERO = np.array(1.0), np.array(0.0)


def per_channel(array: np.ndarray | None, value: ir.Value, axis: int) -> np.ndarray | None:
    """`array` as float64 [channels] or a scalar, if it varies along no other axis of `value`."""
    if array is None or array.ndim > rank(value) or not np.isfinite(array).all():
        return None
    if array.size == 1:
        return array.astype(np.float64).reshape(())
    shape = (1,) * (rank(value) - array.ndim) + array.shape
    fits = shape[axis] == array.size == dims(value)[axis]
    return array.astype(np.float64).ravel() if fits else None


def step_of(node: ir.Node | None, axis: int) -> Step | None:
    """`node` as a step on channels along `axis`, if it is one."""
    if node is None or node.domain or node.outputs[0].dtype != ir.DataType.FLOAT:
        return None
    output = node.outputs[0]
    if is_op(node, "Add", "Sub", "Mul", "Div"):
        return _arithmetic(node, axis)
    if is_op(node, "BatchNormalization") and axis == 1 and not attribute(node, "training_mode"):
        return _batch_norm(node)
    if is_op(node, "Neg"):
        return Step(operand(node), output, -_ONE, _ZERO)
    if is_op(node, "Relu"):
        return Step(operand(node), output, _ONE, _ZERO, lambda x: np.maximum(x, 0))
    if is_op(node, "LeakyRelu") and (slope := attribute(node, "alpha", 0.01)) >= 0:
        return Step(operand(node), output, _ONE, _ZERO, lambda x: np.where(x < 0, slope * x, x))
    if is_op(node, "Tanh"):
        return Step(operand(node), output, _ONE, _ZERO, np.tanh)
    if is_op(node, "Sign"):
        return Step(operand(node), output, _ONE, _ZERO, np.sign)
    if is_op(node, "Clip"):
        return _clip(node)
    if is_op(node, "PRelu"):
        slopes = per_channel(constant_input(node, 1), operand(node), axis)
        if slopes is not None and np.all(slopes >= 0):
            return Step(
                operand(node), output, _ONE, _ZERO, lambda x: np.where(x < 0, slopes * x, x)
            )
    return _two_valued(node, axis) if is_op(node, "Where", "Cast") else None


def _two_valued(node: ir.Node, axis: int) -> Step | None:
    """Where(test, a, b) or Cast(test), for a comparison of x with a constant."""
    test = producer(node.inputs[0], "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
    if test is None or operand(test).dtype != ir.DataType.FLOAT:
        return None
    x = operand(test)
    level = per_channel(constant_input(test, 1), x, axis)
    choices = [per_channel(constant(value), x, axis) for value in node.inputs[1:]]
    if_true, if_false = choices or (_ONE, _ZERO)
    if level is None or if_true is None or if_false is None:
        return None
    side = 1 if test.op_type.startswith("Greater") else -1
    direction = np.where(if_true >= if_false, side, -side).astype(float)
    holds = np.greater_equal if test.op_type.endswith("Equal") else np.greater
    return Step(
        x,
        node.outputs[0],
        direction,
        -direction * level,
        lambda y: np.where(holds(y * direction * side, 0), if_true, if_false),
    )


def _arithmetic(node: ir.Node, axis: int) -> Step | None:
    constant_first = constant(node.inputs[0]) is not None
    variable, other = operand(node, constant_first), operand(node, not constant_first)
    values = per_channel(constant(other), variable, axis)
    if values is None or (node.op_type == "Div" and (constant_first or np.any(values == 0))):
        return None
    output = node.outputs[0]
    if node.op_type == "Div":  # As a curve, because a reciprocal would move exact ties.
        if np.all(np.frexp(values)[0] == 0.5):
            return Step(variable, output, 1 / values, _ZERO)
        return Step(variable, output, np.sign(values), _ZERO, lambda x: x / np.abs(values))
    if node.op_type == "Mul":
        return Step(variable, output, values, _ZERO)
    if node.op_type == "Sub":
        return Step(variable, output, *((-_ONE, values) if constant_first else (_ONE, -values)))
    return Step(variable, output, _ONE, values)


def _batch_norm(node: ir.Node) -> Step | None:
    arrays = [constant_input(node, index) for index in range(1, 5)]
    known = [array.astype(np.float64) for array in arrays if array is not None]
    if len(known) < len(arrays):
        return None
    gamma, beta, mean, variance = known
    scale = gamma / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    return Step(operand(node), node.outputs[0], scale, beta - mean * scale)


def _clip(node: ir.Node) -> Step | None:
    limits = [np.array(-np.inf), np.array(np.inf)]
    for index, value in enumerate(node.inputs[1:]):
        if value is not None:
            if (limit := constant(value)) is None:
                return None
            limits[index] = limit
    low, high = limits
    return Step(operand(node), node.outputs[0], _ONE, _ZERO, lambda x: np.clip(x, low, high))


def equals(value: ir.Value | None, number: float) -> bool:
    array = constant(value)
    return array is not None and array.size == 1 and array.item() == number


def sign_source(value: ir.Value) -> ir.Value | None:
    """The x of `value = Where(x >= 0, 1, -1)`."""
    where = producer(value, "Where")
    test = where and producer(where.inputs[0], "GreaterOrEqual")
    if not where or not test:
        return None
    is_sign = (
        equals(test.inputs[1], 0) and equals(where.inputs[1], 1) and equals(where.inputs[2], -1)
    )
    return test.inputs[0] if is_sign else None


def steps_before(value: ir.Value, axis: int, *, unshared: bool) -> list[Step]:
    """The steps that lead to `value`, in order. With `unshared`, only those with one user."""
    steps: list[Step] = []
    while (step := step_of(value.producer(), axis)) and not (
        unshared and steps and not has_one_user(value)
    ):
        steps.insert(0, step)
        value = step.input
    return steps


def affine_after(value: ir.Value, axis: int) -> Step:
    """All the scaling and shifting that `value` alone goes through next, as one step."""
    whole = Step(value, value, _ONE, _ZERO)
    while has_one_user(whole.output):
        step = step_of(users(whole.output)[0], axis)
        if step is None or step.curve:
            break
        whole = Step(value, step.output, whole.scale * step.scale, step(whole.shift))
    return whole


def activation_after(value: ir.Value) -> tuple[ir.Value, float]:
    """The value after its activation, and that one's slope below zero: 1 if it has none."""
    node = only_user(value)
    if node and is_op(node, "Relu", "LeakyRelu"):
        slope = 0.0 if node.op_type == "Relu" else attribute(node, "alpha", 0.01)
        if 0 <= slope <= 1:
            return node.outputs[0], slope
    return value, 1.0


def apply(steps: Sequence[Step], x: np.ndarray) -> np.ndarray:
    for step in steps:
        x = step(x)
    return x
