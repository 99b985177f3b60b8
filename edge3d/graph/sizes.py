"""Whether what a graph does at some input sizes is what it does at all of them.

It is if its shapes and index offsets are polynomials in the sizes: two of those that agree at
random sizes are the same. `min(N, 4096)` or `N % 2` could agree there and differ elsewhere.
"""

import re

import onnx_ir as ir

from edge3d.graph.nodes import attribute, constant, dims, is_op, operand, producer

_ARITHMETIC = ("Add", "Sub", "Mul", "Range", "Abs", "Concat", "ConstantOfShape", "Identity")
_VIEWS = ("Reshape", "Flatten", "Transpose", "Unsqueeze", "Squeeze", "Expand", "Tile")


def is_polynomial_in_sizes(value: ir.Value | None) -> bool:
    if value is None or constant(value) is not None:
        return True
    node = value.producer()
    if node is None:
        return False
    if is_op(node, "Shape", "Size"):
        return True
    if is_op(node, "Where"):  # Exporters turn a -1 of `expand` into a 1 this way.
        test = producer(node.inputs[0], "Equal")
        is_plain = test is not None and _is_minus_one(operand(test, 1))
        return is_plain and all(map(is_polynomial_in_sizes, node.inputs[1:]))
    picks = is_op(node, "Gather", "Slice") and all(constant(x) is not None for x in node.inputs[1:])
    is_plain = picks or is_op(node, *_ARITHMETIC, *_VIEWS) or is_integer_cast(node)
    return is_plain and all(map(is_polynomial_in_sizes, node.inputs))


def is_integer_cast(node: ir.Node) -> bool:
    return is_op(node, "Cast") and attribute(node, "to") in (ir.DataType.INT32, ir.DataType.INT64)


def has_named_sizes(value: ir.Value) -> bool:
    """Whether each axis is a number, or has a name that the graph uses for that size alone."""
    names = [str(size) for size in dims(value) if not isinstance(size, int)]
    is_distinct = len(set(names)) == len(names)
    return bool(dims(value)) and is_distinct and all(re.match(r"(?!None)[\w(]", x) for x in names)


def before_repeating(value: ir.Value) -> ir.Value:
    """`value` before axes of one were expanded or tiled, so that broadcasting gives it back."""
    while (node := producer(value, "Expand", "Tile")) and len(dims(operand(node))) == len(
        dims(value)
    ):
        if any(a not in (b, 1) for a, b in zip(dims(operand(node)), dims(value), strict=True)):
            break
        value = operand(node)
    return value


def is_regular(view: ir.Node) -> bool:
    """For a node that moves its first input as the others say."""
    before, after = dims(operand(view)), dims(view.outputs[0])
    is_declared = bool(after) and all(
        re.fullmatch(r"(?!unk__|None)[\w*+ ]+", str(x)) for x in after
    )
    is_unchanged = bool(after) and before == after and "None" not in map(str, after)
    return is_declared or is_unchanged or all(map(is_polynomial_in_sizes, view.inputs[1:]))


def _is_minus_one(value: ir.Value) -> bool:
    product = producer(value, "Mul")
    if product and producer(product.inputs[0], "ConstantOfShape"):
        value = operand(product, 1)
    array = constant(value)
    return array is not None and bool((array == -1).all())
