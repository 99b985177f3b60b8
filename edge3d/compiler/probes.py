"""Runs pieces of a graph on chosen values.

Exporters spell a distance matrix or a gather in many ways, and each release adds more. So a piece
that is made only of suitable operators is recognised by what it computes on random values. For
polynomials and for moves of data, agreement on random values leaves no practical doubt.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from edge3d.backends.onnxruntime.cpu import stock_session
from edge3d.checking.inputs import make_feeds
from edge3d.graph.functions import functions_for
from edge3d.graph.nodes import serialize
from edge3d.graph.ports import input_ports

Values = Mapping[ir.Value, np.ndarray]

# Unlike every usual size, and unlike the three of x, y and z.
_BATCH = 2


def run_piece(model: ir.Model, wanted: Sequence[ir.Value], given: Values) -> list[np.ndarray]:
    """Computes `wanted` from `given` and constants."""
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
        graph.append(
            result := ir.node("Identity", [copies[value]], outputs=[ir.val(f"wanted{index}")])
        )
        graph.outputs.append(result.outputs[0])
    piece = ir.Model(graph, ir_version=max(model.ir_version, 8))
    piece.functions.update(functions_for(piece))
    return stock_session(serialize(piece), 1).run(
        None, {inputs[value].name: x for value, x in given.items()}
    )


class Probe:
    """One run of the whole model, which gives every piece real shapes to be tried at."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self.rng = np.random.default_rng(0)
        feeds = make_feeds(input_ports(model.graph), self.rng, _BATCH)
        self._inputs = {value: feeds[value.name or ""] for value in model.graph.inputs}

    def seen(self, values: Sequence[ir.Value]) -> list[np.ndarray]:
        """What `values` hold in that run."""
        return run_piece(self._model, values, self._inputs)

    def run(self, wanted: ir.Value, given: Values) -> np.ndarray:
        """`wanted`, with `given` in place of what that run had."""
        return run_piece(self._model, [wanted], {**self._inputs, **given})[0]
