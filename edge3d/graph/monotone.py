"""The steps between a distance and its sort that keep the order: scales, offsets and roots."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from edge3d.graph.nodes import constant, is_op, operand
from edge3d.graph.polynomials import VIEWS

_AFFINE = ("Neg", "Add", "Sub", "Mul", "Div")
_FLOORS = ("Relu", "Max", "Clip")
OPERATORS = (*_AFFINE, *_FLOORS, "Sqrt", "Pow", "Abs")

# Torch's guard before a root. Float32 squared distances underflow soon after it.
_NEGLIGIBLE_FLOOR = 1.1e-30


@dataclass(frozen=True)
class Step:
    node: ir.Node
    position: int  # Of its one input that is not a constant number.
    numbers: list[float | None]  # The other inputs, where they are given.

    @property
    def is_view(self) -> bool:
        return self.node.op_type in VIEWS

    @property
    def is_affine(self) -> bool:
        return self.is_view or self.node.op_type in _AFFINE


def steps_before(value: ir.Value) -> tuple[ir.Value, list[Step]]:
    """What lies under all the views and functions of one number that make `value`, and those."""
    steps: list[Step] = []
    while (node := value.producer()) and (step := _step_of(node)):
        steps.insert(0, step)
        value = operand(node, step.position)
    return value, steps


def _step_of(node: ir.Node) -> Step | None:
    if is_op(node, *VIEWS):
        return Step(node, 0, [])
    variables = [i for i, x in enumerate(node.inputs) if x is not None and constant(x) is None]
    others = [constant(x) for i, x in enumerate(node.inputs) if i not in variables]
    if not is_op(node, *OPERATORS) or len(variables) != 1:
        return None
    if any(x is not None and (x.size != 1 or x.ndim > 3) for x in others):
        return None
    return Step(node, variables[0], [None if x is None else float(x.item()) for x in others])


def direction(steps: Sequence[Step], start: float, is_rising: bool) -> bool | None:
    """Whether the steps rise, on values that move away from `start`. None if not monotone."""
    for step in steps:
        kind, (number, *limits) = step.node.op_type, step.numbers or [None]
        stays_positive = is_rising and start >= 0
        if step.is_view:
            continue
        if kind in _AFFINE:
            scale, shift = _affine(kind, step.position, number or 0.0)
            if not (scale and math.isfinite(scale) and math.isfinite(shift)):
                return None
            start, is_rising = start * scale + shift, is_rising == (scale > 0)
        elif kind in _FLOORS:
            floor = 0.0 if kind == "Relu" else -math.inf if number is None else number
            is_capped = any(x is not None for x in limits) or (kind == "Clip" and step.position)
            if is_capped or not is_rising or floor > start + _NEGLIGIBLE_FLOOR:
                return None
        elif kind == "Abs" and stays_positive:
            continue
        elif kind == "Sqrt" and stays_positive:
            start = math.sqrt(start)
        elif kind == "Pow" and stays_positive and not step.position and number in (0.5, 1, 2):
            start **= number
        else:
            return None
    return is_rising


def _affine(kind: str, position: int, number: float) -> tuple[float, float]:
    """Its scale and shift. A scale of zero where it is not affine."""
    if kind == "Sub":
        return (-1, number) if position else (1, -number)
    if kind == "Div":
        return (0 if position or not number else 1 / number), 0
    return {"Neg": (-1.0, 0.0), "Add": (1.0, number), "Mul": (number, 0.0)}[kind]
