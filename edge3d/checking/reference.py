"""A model in stock ONNX Runtime, which runs function bodies and none of edge3d's kernels.

Two sound runtimes round differently. That is usually invisible, but it can flip a sign, swap two
neighbours or move a quantised value by a step. To find out how much it matters on one input, the
model is run again with every result of float arithmetic nudged by about one rounding error.
"""

import functools
import math
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from edge3d.backends.base import Feeds
from edge3d.backends.onnxruntime.cpu import Session, stock_session
from edge3d.graph.nodes import is_op, operand, serialize, varying_values
from edge3d.ops.schema import DOMAIN, SCHEMAS

# The error of a long sum goes with the size of its terms, even where they cancel.
_SUMS = (
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "CumSum", "LSTM", "GRU"),
    *("BatchNormalization", "InstanceNormalization", "LayerNormalization", "LogSoftmax"),
    *("ReduceSum", "ReduceMean", "AveragePool", "GlobalAveragePool", "Resize"),
)
_PAIR_SUMS = ("Add", "Sub")
_OTHER_ARITHMETIC = (
    *("Mul", "Div", "Pow", "Sqrt", "Reciprocal", "ReduceSumSquare", "ReduceL2", "Softmax"),
    *("Exp", "Log", "Sigmoid", "Tanh", "Erf", "Gelu", "Softplus", "Sin", "Cos", "Atan"),
)

_SETTINGS = ("edge3d.nudge_size", "edge3d.nudge_frequency", "edge3d.nudge_phase")
_LAST_WHOLE_FLOAT = 2.0**23  # From here on, every float32 is a whole number.


class Reference:
    """`nudges_inputs` is for a comparison with a network that reads them in another precision."""

    def __init__(self, model: onnx.ModelProto, *, nudges_inputs: bool = False) -> None:
        self._model, self._nudges_inputs = model, nudges_inputs
        self._session = stock_session(model.SerializeToString())

    def __call__(self, feeds: Feeds) -> list[np.ndarray]:
        return self._session.run(None, feeds)

    def nudged(self, feeds: Feeds, size: float, rng: np.random.Generator) -> list[np.ndarray]:
        """One draw, in which each result moves by up to `size` times its terms."""
        settings = (2 * size, rng.uniform(2**11, 2**12), rng.random())
        given = {key: np.array(x, np.float32) for key, x in zip(_SETTINGS, settings, strict=True)}
        return self._nudged_session.run(None, {**feeds, **given})

    @functools.cached_property
    def _nudged_session(self) -> Session:
        model = ir.from_proto(onnx.ModelProto.FromString(self._model.SerializeToString()))
        common.InlinePass(lambda x: x.domain != DOMAIN or SCHEMAS[x.name].rounds)(model)
        common.ShapeInferencePass(check_type=False, strict_mode=False)(model)
        varying = varying_values(model.graph)
        values = [x for x in model.graph.inputs if self._nudges_inputs]
        rounding = (*_SUMS, *_PAIR_SUMS, *_OTHER_ARITHMETIC)
        values += [node.outputs[0] for node in model.graph if is_op(node, *rounding)]
        nudger = _Nudger(model.graph)
        for value in values:
            if value in varying and value.dtype == ir.DataType.FLOAT:
                nudger.nudge(value)
        model.graph.sort()
        common.NameFixPass()(model)
        model.ir_version = max(model.ir_version, 8)
        return stock_session(serialize(model))


class _Nudger:
    def __init__(self, graph: ir.Graph) -> None:
        self._graph = graph
        self._settings = [ir.val(name, ir.DataType.FLOAT, []) for name in _SETTINGS]
        graph.inputs.extend(self._settings)
        self._rng = np.random.default_rng(0)

    def _op(self, op_type: str, *inputs: ir.Value | float, **attributes: Any) -> ir.Value:
        values = [
            x if isinstance(x, ir.Value) else self._op("Constant", value=ir.tensor(np.float32(x)))
            for x in inputs
        ]
        self._graph.append(node := ir.node(op_type, values, attributes))
        return node.outputs[0]

    def _finite(self, magnitudes: ir.Value) -> ir.Value:
        return self._op("Where", self._op("Less", magnitudes, math.inf), magnitudes, 0.0)

    def _fraction(self, x: ir.Value) -> ir.Value:
        return self._op("Sub", x, self._op("Floor", x))

    def nudge(self, x: ir.Value) -> None:
        op, maker, uses = self._op, x.producer(), list(x.uses())
        size, frequency, phase = self._settings
        terms = magnitudes = self._finite(op("Abs", x))
        mean = op("Add", op("ReduceMean", magnitudes, keepdims=0), 1e-30)
        if maker and is_op(maker, *_PAIR_SUMS):
            terms = self._finite(op("Add", *(op("Abs", operand(maker, i)) for i in (0, 1))))
        elif is_op(maker, *_SUMS):
            terms = op("Add", magnitudes, mean)

        # A tensor of whole numbers is exact.
        fractions = op("ReduceMax", self._fraction(magnitudes), keepdims=0)
        is_inexact = op("Or", op("Greater", fractions, 0.0), op("Greater", mean, _LAST_WHOLE_FLOAT))
        size = op("Where", is_inexact, size, 0.0)

        # The noise is a hash of the value, so equal values stay equal, as under real rounding.
        # It takes two rounds for neighbouring floats to get unrelated noise.
        noise = op("Div", magnitudes, mean)
        for _ in range(2):
            turns = op("Mul", noise, op("Mul", frequency, self._rng.uniform(1, 2)))
            noise = self._fraction(op("Add", turns, op("Mul", phase, self._rng.uniform(1, 9))))
        noise = op("Sub", noise, 0.5)
        nudged = op("Add", x, op("Mul", op("Mul", noise, terms), size))

        nudged.type = x.type
        for node, index in uses:
            node.replace_input_with(index, nudged)
        for index, output in enumerate(self._graph.outputs):
            if output is x:
                self._graph.outputs[index] = nudged
