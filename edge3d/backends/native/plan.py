"""Writes a lowered graph as the program that plugins/native/program.cpp reads.

Numbers are 32-bit and little-endian. A list, like a text, starts with its length. Values are
numbered in the order that they appear.

    MAGIC, the version
    the inputs      each a type and a list of sizes, all zero
    the constants   the same with their real sizes, and their data from the next multiple of 64
    the steps       each a name, an operator, attributes, and a list of the values that it reads.
                    An attribute is a name, a type, and a list of numbers.
    the outputs     a list of values
"""

import struct
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from edge3d.backends.native.backend import MAGIC
from edge3d.errors import Error
from edge3d.graph.nodes import OBSTACLE, attributes, rank, users
from edge3d.ops.schema import DOMAIN

_VERSION = 1
_ALIGNMENT = 64
_TYPES = (ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.INT64)


def _number(value: int) -> bytes:
    return struct.pack("<i", value)


def _list(values: Sequence[float], code: str = "i") -> bytes:
    return struct.pack(f"<i{len(values)}{code}", len(values), *values)


def _text(text: str) -> bytes:
    return _number(len(text.encode())) + text.encode()


def _tensor(value: ir.Value, shape: Sequence[int]) -> bytes:
    if value.dtype not in _TYPES:
        raise Error(f"the native back end takes float32, int32 and int64, and {value.name} is not.")
    return _number(value.dtype) + _list(shape)


def _step(node: ir.Node, places: dict[ir.Value | None, int]) -> bytes:
    step = _text(node.name or "") + _text(node.op_type) + _number(len(node.attributes))
    for name, given in attributes(node).items():
        values = np.atleast_1d(given)
        dtype, code = (
            (ir.DataType.FLOAT, "f") if values.dtype.kind == "f" else (ir.DataType.INT32, "i")
        )
        step += _text(name) + _number(dtype) + _list(values.tolist(), code)
    return step + _list([places[x] for x in node.inputs])


def _check_supported(graph: ir.Graph) -> None:
    if others := [node for node in graph if node.domain != DOMAIN]:
        first = others[0]
        reason = f", since {first.meta[OBSTACLE]}" if OBSTACLE in first.meta else ""
        raise Error(
            f"the native back end does not run {first.op_type} ({first.name or 'unnamed'})"
            f"{reason}. The onnxruntime back end does."
        )
    if any(x.producer() is None for x in graph.outputs) or len({*graph.outputs}) < len(
        graph.outputs
    ):
        raise Error("the native back end gives only outputs that it computes, each once.")


def program_of(graph: ir.Graph) -> bytes:
    _check_supported(graph)
    inputs = [x for x in graph.inputs if not x.is_initializer()]
    constants = [x for x in graph.initializers.values() if users(x)]
    made = [x for node in graph for x in node.outputs]
    places: dict[ir.Value | None, int] = {x: i for i, x in enumerate([*inputs, *constants, *made])}

    program = bytearray(MAGIC + _number(_VERSION) + _number(len(inputs)))
    for value in inputs:
        program += _tensor(value, [0] * rank(value))
    program += _number(len(constants))
    for value in constants:
        assert value.const_value is not None
        program += _tensor(value, value.const_value.shape.numpy())
        program += bytes(-len(program) % _ALIGNMENT) + value.const_value.tobytes()
    program += _number(len(graph)) + b"".join(_step(node, places) for node in graph)
    return bytes(program + _list([places[x] for x in graph.outputs]))
