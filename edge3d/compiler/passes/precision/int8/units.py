"""The parts of a lowered graph that can each run in int8, or stay float."""

import enum
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor
from edge3d.compiler.passes.binary.simulate_layers import WHOLE_SUMS
from edge3d.compiler.passes.points.fuse_edge_conv import LAYER_NAMES
from edge3d.compiler.target import Target
from edge3d.graph.channelwise import activation_after, affine_after
from edge3d.graph.coordinates import coordinate_values
from edge3d.graph.float_layers import FloatLayer
from edge3d.graph.nodes import attribute, constant_input, is_op, operand, varying_values
from edge3d.ops import int8_mlp
from edge3d.ops.edge_conv import plain_layer
from edge3d.ops.schema import DOMAIN

_FEWEST_TERMS = 16  # In a sum. Converting fewer costs more than it saves.


class Form(enum.Enum):
    ROWS = "Int8Mlp"
    EDGES = "Int8EdgeConv"
    NODES = "QuantizeLinear"  # Around a standard layer, for the back end's own int8 kernels.


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray  # [out_channels, channels, *kernel]
    bias: np.ndarray
    slope: float  # Of the activation after it, below zero: 1 if it has none.


@dataclass(frozen=True)
class Unit:
    """One layer with its bias and activation, or all those of a fused EdgeConv."""

    form: Form
    node: ir.Node
    names: list[str]
    layers: list[Linear]
    output: ir.Value

    @property
    def inputs(self) -> list[ir.Value]:
        return [operand(self.node, i) for i in range(3 if self.form is Form.EDGES else 1)]

    @property
    def key(self) -> str:
        """The same in a copy of the graph."""
        return self.node.outputs[0].name or ""


def find_units(edit: Editor) -> list[Unit]:
    """In the graph's order. Each other layer is declined, with the reason."""
    coordinates, varying = coordinate_values(edit.graph), varying_values(edit.graph)
    units = []
    for node in edit.graph:
        if is_op(node, "FusedEdgeConv", domain=DOMAIN) and attribute(node, "widths"):
            units.append(_edge_unit(node))
        elif (layer := FloatLayer.of(node)) and layer.input in varying:
            form = _form(layer, edit.target)
            if layer.input in coordinates:
                edit.declined(node, "it reads coordinates")
            elif isinstance(form, str):
                edit.declined(node, form)
            else:
                units.append(_layer_unit(layer, form))
    return units


def _form(layer: FloatLayer, target: Target) -> Form | str:
    if layer.output.meta.get(WHOLE_SUMS):
        return "it is binary, and its sums must stay exact"
    if layer.weights[0].size < _FEWEST_TERMS:
        return "its sums are too short to gain"
    width, channels = layer.weights.shape[:2]
    fits = channels <= int8_mlp.MAX_CHANNELS and width <= int8_mlp.MAX_WIDTH
    if fits and not layer.is_conv and target.backend != "tensorrt":
        return Form.ROWS
    if target.backend in ("onnxruntime", "tensorrt"):
        return Form.NODES
    return f"the {target.backend} back end has no int8 kernel for it"


def _layer_unit(layer: FloatLayer, form: Form) -> Unit:
    step = affine_after(layer.output, layer.axis)
    output, slope = activation_after(step.output)
    weights = layer.weights * step.scale.reshape(-1, *[1] * (layer.weights.ndim - 1))
    linear = Linear(weights.astype(np.float32), step(layer.bias).astype(np.float32), slope)
    return Unit(form, layer.node, [layer.node.name or ""], [linear], output)


def _edge_unit(node: ir.Node) -> Unit:
    widths, layers = attribute(node, "widths"), []
    for index, width in enumerate(widths):
        panels, bias = (np.asarray(constant_input(node, 2 * index + i)) for i in (3, 4))
        is_linear = index == len(widths) - 1 and attribute(node, "ends_linear")
        slope = 1.0 if is_linear else attribute(node, "slope")
        layers.append(Linear(*plain_layer(panels, bias, width), slope))
    output = node.outputs[0]
    return Unit(Form.EDGES, node, output.meta.get(LAYER_NAMES, []), layers, output)
