"""A graph's BinaryConv and BinaryLinear nodes."""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge3d.errors import Error
from edge3d.graph.nodes import attribute, constant_input, nodes, operand, producer, rank
from edge3d.ops.binary_conv import BODIES, from_file_bits
from edge3d.ops.schema import DOMAIN

# In the `meta` of a layer's sums: its input can also be 0, which counts as 0 and not as +1. Only
# `find_binary_layers` sets it, and only for `pack_layers` to act on.
TAKES_ZEROS = "edge3d.takes_zeros"


@dataclass(frozen=True)
class BinaryLayer:
    node: ir.Node

    @classmethod
    def making(cls, value: ir.Value) -> "BinaryLayer | None":
        node = producer(value, *BODIES, domain=DOMAIN)
        return cls(node) if node else None

    @property
    def is_conv(self) -> bool:
        return self.node.op_type == "BinaryConv"

    @property
    def input(self) -> ir.Value:
        return operand(self.node)

    @property
    def sums(self) -> ir.Value:
        return self.node.outputs[0]

    @property
    def takes_zeros(self) -> bool:
        return bool(self.sums.meta.get(TAKES_ZEROS))

    @property
    def axis(self) -> int:
        """Of the channels, in both the input and the sums."""
        return 1 if self.is_conv else rank(self.sums) - 1

    @property
    def weight_shape(self) -> list[int]:
        """[out_channels, channels, *kernel]"""
        return attribute(self.node, "weight_shape")

    @property
    def products(self) -> int:
        return math.prod(self.weight_shape[1:])

    @property
    def geometry(self) -> dict[str, list[int]]:
        return {name: attribute(self.node, name) for name in ("strides", "dilations", "pads")}

    @property
    def group(self) -> int:
        return attribute(self.node, "group", 1)

    def weights(self) -> np.ndarray:
        """True for +1."""
        data = constant_input(self.node, 1)
        if data is None:
            raise Error(
                f"the weights of {self.node.name} are not constant. Export the model again."
            )
        return from_file_bits(data, self.weight_shape)


def binary_layers(model: ir.Model) -> list[BinaryLayer]:
    return [BinaryLayer(node) for node in nodes(model, *BODIES, domain=DOMAIN)]


def largest_sum(value: ir.Value) -> int | None:
    """The greatest magnitude that `value` can have, if it holds binary layers' whole sums."""
    if layer := BinaryLayer.making(value):
        return layer.products
    if node := producer(value, "GatherND", "Unsqueeze", "Slice", "Transpose"):
        return largest_sum(operand(node))
    if node := producer(value, "Add"):
        first, second = largest_sum(operand(node, 0)), largest_sum(operand(node, 1))
        return first + second if first and second else None
    return None
