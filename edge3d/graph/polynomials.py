"""Evaluates a polynomial piece of a graph exactly, in fractions, on a few rows.

Every operator here treats all rows of a tensor alike, and sums only along axes that are evaluated
whole. An identity that holds for a few rows therefore holds for any number. With no rounding, two
different polynomials almost never agree on large random integers, however small their difference.
"""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

import numpy as np
import onnx_ir as ir

from edge3d.graph.nodes import attribute, constant, constant_input, is_op, operand, users
from edge3d.graph.sizes import is_regular

# A value's real size along each axis, in each of several runs of the model.
Sizes = Callable[[ir.Value], Sequence[tuple[int, ...]]]

VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Transpose")
SUMS = ("MatMul", "ReduceSum", "ReduceSumSquare", "ReduceL2")
_ELEMENTWISE = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Neg": np.negative}
OPERATORS = (*VIEWS, *SUMS, *_ELEMENTWISE, "Div", "Pow", "Abs", "Expand", "Tile", "Concat")

_LARGEST_CONSTANT = 2**12


class NotPolynomial(Exception):
    """Its message says what stands in the way."""


class Evaluator:
    """`given` holds fractions. An axis of one may stand for a longer one of equal entries."""

    def __init__(self, given: Mapping[ir.Value, np.ndarray], sizes: Sizes) -> None:
        self._known, self._sizes = dict(given), sizes

    def __call__(self, value: ir.Value) -> np.ndarray:
        if value not in self._known:
            node, array = value.producer(), constant(value)
            if array is not None:
                self._known[value] = _fractions(array)
            elif node is None or node.domain:
                raise NotPolynomial("they depend on more than the points")
            else:
                try:
                    self._known[value] = np.asarray(self._evaluate(node), object)
                except ValueError as error:  # The few rows do not broadcast.
                    raise NotPolynomial(f"{node.op_type} treats some rows differently") from error
        return self._known[value]

    def sum_of_squares(self, node: ir.Node) -> np.ndarray:
        """Of a ReduceL2, before its root."""
        return self._sum(node, self(operand(node)) ** 2)

    def view(self, node: ir.Node, x: np.ndarray) -> np.ndarray:
        """A Transpose, or any node that only adds or removes axes of one."""
        if node.op_type == "Transpose":
            return x.transpose(attribute(node, "perm"))
        before, after = self._sizes(operand(node)), self._sizes(node.outputs[0])
        if not is_regular(node) or [*filter(_is_long, before)] != [*filter(_is_long, after)]:
            raise NotPolynomial(f"{node.op_type} may mix rows")
        kept = iter(few for few, real in zip(x.shape, before, strict=True) if _is_long(real))
        return x.reshape([next(kept) if _is_long(real) else 1 for real in after])

    def _evaluate(self, node: ir.Node) -> np.ndarray:
        kind, output = node.op_type, node.outputs[0]
        if kind == "ConstantOfShape":
            filling = attribute(node, "value", ir.tensor([0.0])).numpy()
            return _fractions(filling).reshape([1] * len(self._sizes(output)))
        if kind not in OPERATORS:
            raise NotPolynomial(f"{kind} is not plain arithmetic")
        x = self(operand(node))
        if kind in _ELEMENTWISE:
            return _ELEMENTWISE[kind](*(self(operand(node, i)) for i in range(len(node.inputs))))
        if kind in VIEWS:
            return self.view(node, x)
        if kind in ("Expand", "Tile"):
            return self._repeated(node, x)
        if kind == "Concat":
            return self._concatenated(node)
        if kind == "MatMul":
            self._require_whole(node, operand(node), -1)
            self._require_whole(node, operand(node, 1), -2)
            return x @ self(operand(node, 1))
        if kind in ("ReduceSum", "ReduceSumSquare"):
            return self._sum(node, x if kind == "ReduceSum" else x**2)
        other = constant_input(node, 1)
        if kind == "Div" and other is not None and other.all():
            return x / self(operand(node, 1))
        if kind == "Pow" and other is not None and other.size == 1 and other.item() in (1, 2):
            return x ** int(other.item())
        if kind == "Abs" and all(map(_squares, users(output))):
            return x
        raise NotPolynomial(f"{kind} is not plain arithmetic")

    def _sum(self, node: ir.Node, x: np.ndarray) -> np.ndarray:
        axes = constant_input(node, 1)
        if axes is None or not axes.size:
            raise NotPolynomial(f"{node.op_type} mixes rows")
        for axis in axes.flat:
            self._require_whole(node, operand(node), axis)
        return x.sum(tuple(axes.flat), keepdims=bool(attribute(node, "keepdims", 1)))

    def _repeated(self, node: ir.Node, x: np.ndarray) -> np.ndarray:
        before, after = self._sizes(operand(node)), self._sizes(node.outputs[0])
        pairs = zip(reversed(before), reversed(after), strict=False)
        if not is_regular(node) or any(_is_long(old) and old != new for old, new in pairs):
            raise NotPolynomial(f"{node.op_type} may mix rows")
        return x.reshape((1,) * (len(after) - x.ndim) + x.shape)

    def _concatenated(self, node: ir.Node) -> np.ndarray:
        axis, inputs = attribute(node, "axis"), [operand(node, i) for i in range(len(node.inputs))]
        for value in inputs:
            self._require_whole(node, value, axis)
        parts = [np.moveaxis(self(value), axis, -1) for value in inputs]
        rows = np.broadcast_shapes(*(x.shape[:-1] for x in parts))
        whole = np.concatenate([np.broadcast_to(x, (*rows, x.shape[-1])) for x in parts], -1)
        return np.moveaxis(whole, -1, axis)

    def _require_whole(self, node: ir.Node, value: ir.Value, axis: int) -> None:
        x = self(value)
        if not -x.ndim <= axis < x.ndim or set(self._sizes(value)[axis]) != {x.shape[axis]}:
            raise NotPolynomial(f"{node.op_type} mixes rows")


def _is_long(sizes: tuple[int, ...]) -> bool:
    return set(sizes) != {1}


def _squares(node: ir.Node) -> bool:
    power = constant_input(node, 1) if is_op(node, "Pow") else None
    return is_op(node, "ReduceL2", "ReduceSumSquare") or (
        power is not None and bool(np.all(power == 2))
    )


def _fractions(array: np.ndarray) -> np.ndarray:
    for axis in range(array.ndim):
        if np.all(array == (first := array.take([0], axis))):
            array = first
    if array.size > _LARGEST_CONSTANT or not np.isfinite(array).all():
        raise NotPolynomial("a constant mask is part of them")
    return np.array([Fraction(x) for x in array.ravel().tolist()], object).reshape(array.shape)
