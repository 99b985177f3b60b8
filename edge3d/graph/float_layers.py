"""Conv, Gemm and MatMul nodes with constant float32 weights, seen as one kind of layer."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge3d.graph.channelwise import per_channel
from edge3d.graph.nodes import attribute, constant_input, is_op, operand, rank

WEIGHTED = ("Conv", "Gemm", "MatMul")


@dataclass(frozen=True)
class FloatLayer:
    node: ir.Node
    weights: np.ndarray  # [out_channels, channels, *kernel]
    bias: np.ndarray  # [out_channels]

    @classmethod
    def of(cls, node: ir.Node | None) -> "FloatLayer | None":
        if node is None or not is_op(node, *WEIGHTED) or rank(node.outputs[0]) < 2:
            return None
        weights, output = constant_input(node, 1), node.outputs[0]
        if weights is None or output.dtype != ir.DataType.FLOAT or attribute(node, "transA"):
            return None
        if node.op_type != "Conv":
            if weights.ndim != 2:
                return None
            weights = weights if attribute(node, "transB") else weights.T
            weights = weights * attribute(node, "alpha", 1.0)
        bias: np.ndarray | None = np.zeros(())
        if len(node.inputs) > 2 and node.inputs[2] is not None:
            bias = constant_input(node, 2)
            bias = per_channel(bias, output, 1) if node.op_type == "Gemm" else bias
        if bias is None:
            return None
        return cls(
            node, weights, np.broadcast_to(bias * attribute(node, "beta", 1.0), len(weights))
        )

    @property
    def is_conv(self) -> bool:
        return self.node.op_type == "Conv"

    @property
    def is_pointwise_conv(self) -> bool:
        plain = [
            *self.weights.shape[2:],
            *attribute(self.node, "strides", []),
            attribute(self.node, "group", 1),
        ]
        return self.is_conv and set(plain) == {1} and not any(attribute(self.node, "pads", []))

    @property
    def input(self) -> ir.Value:
        return operand(self.node)

    @property
    def output(self) -> ir.Value:
        return self.node.outputs[0]

    @property
    def axis(self) -> int:
        """Of the channels, in both the input and the output."""
        return 1 if self.is_conv else rank(self.output) - 1


def float_layers(model: ir.Model) -> list[FloatLayer]:
    return [layer for node in model.graph if (layer := FloatLayer.of(node))]
