"""Runs the float graph on the user's inputs, and records what reaches each layer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from edge3d.backends.base import Feeds
from edge3d.backends.onnxruntime.cpu import open_session
from edge3d.compiler.passes.precision.int8.units import Form, Unit
from edge3d.graph.nodes import attribute, serialize
from edge3d.terminal import track

_SAMPLED_ROWS = 8192  # Of each layer's input, over all the user's inputs.


@dataclass
class Record:
    """Of one tensor's channels. The ranges hold zero, and only finite rows count."""

    low: np.ndarray = field(default_factory=lambda: np.zeros(()))
    high: np.ndarray = field(default_factory=lambda: np.zeros(()))
    samples: list[np.ndarray] = field(default_factory=list)

    def add(self, rows: np.ndarray, keep: int, rng: np.random.Generator) -> None:
        if not np.isfinite(rows).all():
            rows = rows[np.isfinite(rows).all(1)]
        self.low = np.minimum(self.low, rows.min(0, initial=0))
        self.high = np.maximum(self.high, rows.max(0, initial=0))
        self.samples.append(rows[rng.choice(len(rows), min(keep, len(rows)), replace=False)])


def outputs_on(
    model: ir.Model, inputs: Sequence[Feeds], threads: int, simulates_int8: bool = False
) -> Iterator[list[np.ndarray]]:
    """On the CPU, whatever the graph was lowered for."""
    session = open_session(
        serialize(model), threads, ["CPUExecutionProvider"], simulates_int8=simulates_int8
    )
    return (session.run(None, feeds) for feeds in inputs)


def calibrate(
    model: ir.Model, units: Sequence[Unit], inputs: Sequence[Feeds], threads: int
) -> dict[str, list[Record]]:
    """By unit: each layer's input, and for standard nodes also the output."""
    watched = list(dict.fromkeys(x.name or "" for unit in units for x in _watched(unit)))
    probe = model.clone()
    values = ir.convenience.create_value_mapping(probe.graph)
    probe.graph.outputs[:] = [values[name] for name in watched]

    records = {
        x.key: [Record() for _ in range(len(x.layers) + (x.form is Form.NODES))] for x in units
    }
    rng, keep = np.random.default_rng(0), -(-_SAMPLED_ROWS // len(inputs))
    for outputs in track(outputs_on(probe, inputs, threads), "Calibrating", len(inputs)):
        found = dict(zip(watched, outputs, strict=True))
        for unit in units:
            arrays = [found[x.name or ""] for x in _watched(unit)]
            for record, rows in zip(records[unit.key], _rows(unit, arrays), strict=True):
                record.add(rows, 0 if unit.form is Form.NODES else keep, rng)
    return records


def _watched(unit: Unit) -> list[ir.Value]:
    if unit.form is not Form.NODES:
        return unit.inputs
    # A leaky ReLU is a node of its own in int8 too, so the range before it is what counts.
    leaky = unit.output.producer() if 0 < unit.layers[0].slope < 1 else None
    return [*unit.inputs, leaky.inputs[0] if leaky else unit.output]  # type: ignore[list-item]


def _rows(unit: Unit, arrays: list[np.ndarray]) -> Iterator[np.ndarray]:
    if unit.form is Form.NODES:  # One range serves all channels.
        yield from (x.reshape(-1, 1) for x in arrays)
    elif unit.form is Form.ROWS:
        yield arrays[0].reshape(-1, arrays[0].shape[-1])
    else:
        terms, centres, indices = arrays
        x = terms[np.arange(len(terms))[:, None, None], indices] + centres[:, :, None]
        x, slope = x.reshape(-1, x.shape[-1]), attribute(unit.node, "slope")
        for layer in unit.layers:
            yield (x := np.maximum(x, slope * x, out=x))
            if layer is not unit.layers[-1]:
                x = x @ layer.weights.T + layer.bias
