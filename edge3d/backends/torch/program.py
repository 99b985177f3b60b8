"""A lowered graph as a list of torch calls."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor

from edge3d.backends.torch.fusions import fused
from edge3d.backends.torch.operators import HOST_INPUTS, OPERATORS, channels_last
from edge3d.backends.torch.step import Step
from edge3d.errors import Error
from edge3d.graph.nodes import attributes
from edge3d.ops import native
from edge3d.ops.schema import DOMAIN


def check_supported(graph: ir.Graph) -> None:
    others = {
        node.op_type
        for node in graph
        if node.domain != DOMAIN
        and (node.domain or node.op_type not in OPERATORS or _has_extra_outputs(node))
    }
    if others:
        raise Error(
            f"the torch back end does not run {', '.join(sorted(others))}. "
            "Choose another --backend."
        )


def _has_extra_outputs(node: ir.Node) -> bool:
    return len(node.outputs) > 1 and node.op_type != "Split"


class Network:
    """The graph, with its weights on the device."""

    def __init__(self, graph: ir.Graph, device: torch.device) -> None:
        self.graph, self.device = graph, device
        self.constants = {
            x: torch.tensor(x.const_value.numpy())
            for x in graph.initializers.values()
            if x.const_value
        }
        self._weights: dict[ir.Value, Tensor] = {}

    def on_device(self, value: ir.Value, tensor: Tensor) -> Tensor:
        if value not in self.constants:
            return tensor.to(self.device)
        if value not in self._weights:
            is_kernel = all(node.op_type == "Conv" for node in value.consumers())
            self._weights[value] = (channels_last(tensor) if is_kernel else tensor).to(self.device)
        return self._weights[value]


class Program:
    """For one set of input shapes. All that depends only on shapes is worked out once, on the CPU,
    in a first run that also gives `first_outputs`."""

    def __init__(self, network: Network, inputs: Sequence[Tensor]) -> None:
        self._graph = network.graph
        self.steps: list[Step] = []
        known = dict(network.constants)
        values = dict(zip(self._graph.inputs, inputs, strict=True))
        for node in self._graph:
            function = _function(node)
            is_known = all(x is None or x in known for x in node.inputs)
            arguments: list[Any] = []
            for index, value in enumerate(node.inputs):
                if value is not None and index in HOST_INPUTS.get(node.op_type, ()):
                    if value not in known:
                        raise Error(
                            f"the shape of {node.name} depends on the data. "
                            "Choose another --backend."
                        )
                    arguments.append(known[value].tolist())
                elif value is not None and value in known:
                    arguments.append(
                        known[value] if is_known else network.on_device(value, known[value])
                    )
                else:
                    arguments.append(value)
            step = Step(node, function, arguments, node.outputs)
            step.run(values)
            if is_known or node.op_type == "Shape":
                known.update((value, values[value]) for value in node.outputs)
            else:
                self.steps.append(step)
        self.steps = fused(self.steps, values)
        self._fixed_outputs = {
            x: network.on_device(x, known[x]) for x in self._graph.outputs if x in known
        }
        self._mark_last_uses()
        self.first_outputs = [(known | values)[output] for output in self._graph.outputs]

    def _mark_last_uses(self) -> None:
        needed = set(self._graph.outputs)
        for step in reversed(self.steps):
            step.last_uses = list({x for x in step.arguments if isinstance(x, ir.Value)} - needed)
            needed.update(step.last_uses)

    def __call__(
        self,
        inputs: Sequence[Tensor],
        run: Callable[[Step, dict[ir.Value, Tensor]], None] = Step.run,
    ) -> list[Tensor]:
        values = dict(zip(self._graph.inputs, inputs, strict=True)) | self._fixed_outputs
        for step in self.steps:
            run(step, values)
            for value in step.last_uses:
                del values[value]
        return [values[output] for output in self._graph.outputs]


def _function(node: ir.Node) -> Callable[..., Any]:
    if node.domain == DOMAIN:
        return native.kernel(node.op_type, attributes(node)).run_torch
    return functools.partial(OPERATORS[node.op_type], attributes(node))
