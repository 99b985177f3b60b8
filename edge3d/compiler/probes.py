"""Runs pieces of a graph, to learn their real shapes and to see where they move chosen values.

A run shows what happens at one size and on one input. `graph.sizes` and `graph.polynomials` say
when that holds for all.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from edge3d.backends.onnxruntime.cpu import RUN_FAILURES, stock_session
from edge3d.checking.inputs import made_up
from edge3d.graph.functions import functions_for
from edge3d.graph.nodes import serialize
from edge3d.graph.ports import input_ports

Values = Mapping[ir.Value, np.ndarray]


def _run_piece(
    model: ir.Model, wanted: Sequence[ir.Value], given: Values, last: str
) -> list[np.ndarray]:
    """Computes `wanted` from `given` and constants, each through the operator `last`."""
    inputs = {
        value: ir.val(f"given{i}", ir.DataType.from_numpy(x.dtype), x.shape)
        for i, (value, x) in enumerate(given.items())
    }
    graph = ir.Graph(
        list(inputs.values()), [], nodes=[], name="piece", opset_imports=dict(model.opset_imports)
    )
    copies: dict[ir.Value | None, ir.Value | None] = {None: None, **inputs}  # type: ignore[dict-item]
    needed = set(wanted)
    chosen: list[ir.Node] = []
    for node in reversed(model.graph):
        if any(output in needed and output not in given for output in node.outputs):
            chosen.append(node)
            needed.update(x for x in node.inputs if x is not None)
    for value in needed - given.keys():
        if value.is_initializer():
            copies[value] = copy = ir.val(
                value.name, value.dtype, value.shape, const_value=value.const_value
            )
            graph.register_initializer(copy)
    for node in reversed(chosen):
        outputs = [ir.val(x.name) for x in node.outputs]
        graph.append(
            ir.node(
                node.op_type,
                [copies[x] for x in node.inputs],
                dict(node.attributes),
                domain=node.domain,
                outputs=outputs,
            )
        )
        for original, output in zip(node.outputs, outputs, strict=True):
            copies.setdefault(original, output)
    for index, value in enumerate(wanted):
        graph.append(result := ir.node(last, [copies[value]], outputs=[ir.val(f"wanted{index}")]))
        graph.outputs.append(result.outputs[0])
    piece = ir.Model(graph, ir_version=max(model.ir_version, 8))
    piece.functions.update(functions_for(piece))
    return stock_session(serialize(piece), 1).run(
        None, {inputs[value].name: x for value, x in given.items()}
    )


class Probe:
    """One run of the model, which finds the shapes of `values`. Its free axes have random sizes."""

    def __init__(self, model: ir.Model, values: Sequence[ir.Value], number: int) -> None:
        self._model, self.rng = model, np.random.default_rng(number)
        free: dict[str, int] = {}
        self._inputs = {}
        for value, port in zip(model.graph.inputs, input_ports(model.graph), strict=True):
            shape = []
            for axis, (stated, usual) in enumerate(
                zip(port.shape, port.usual_shape(), strict=True)
            ):
                size = int(usual * self.rng.uniform(0.5, 0.8)) if axis else 2 + number
                shape.append(stated if isinstance(stated, int) else free.setdefault(stated, size))
            self._inputs[value] = made_up(port, shape, self.rng)
        found = _run_piece(model, values, self._inputs, "Shape")
        self.shapes = {value: shape.tolist() for value, shape in zip(values, found, strict=True)}

    def run(self, wanted: ir.Value, given: Values) -> np.ndarray:
        """`wanted`, with `given` in place of what that run had."""
        return _run_piece(self._model, [wanted], {**self._inputs, **given}, "Identity")[0]


def probes_of(model: ir.Model, values: Iterable[ir.Value]) -> list[Probe]:
    """One for a model of fixed sizes, and two otherwise. None if it does not run at those sizes."""
    is_dynamic = any(port.is_dynamic for port in input_ports(model.graph))
    wanted = list(dict.fromkeys(values))
    try:
        return [Probe(model, wanted, number) for number in range(1 + is_dynamic)]
    except RUN_FAILURES:
        return []


CANNOT_PROBE = "the model does not run at every size that its inputs allow"
