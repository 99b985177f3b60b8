"""A graph's inputs and outputs, for its manifest."""

import dataclasses
from collections.abc import Mapping

import onnx_ir as ir

from edge3d.errors import Error
from edge3d.graph.absent_rows import ignores_absent_rows
from edge3d.graph.binary_layers import BinaryLayer
from edge3d.graph.nodes import (
    attribute,
    attributes,
    dims,
    is_op,
    moved_axis,
    operand,
    rank,
    schema_of,
    sliced_range,
    users,
)
from edge3d.manifest import CHANNELS_FIRST, GRID, POINTS_FIRST, XYZ, Port

CLOUD_WIDTHS = range(3, 13)  # Coordinates, and up to a colour, a normal and three more fields.
_WEIGHTS_INPUT = {
    "Conv": 1,
    "Gemm": 1,
    "MatMul": 1,
    "ConvInteger": 1,
    "MatMulInteger": 1,
    "QLinearConv": 3,
    "QLinearMatMul": 3,
}


def input_ports(graph: ir.Graph, layouts: Mapping[str, str] | None = None) -> list[Port]:
    """`layouts` are those that the user states. The others follow from how the graph reads them."""
    inputs, stated = [x for x in graph.inputs if not x.is_initializer()], layouts or {}
    clouds = [x.name for x in inputs if rank(x) == 3]
    for name, layout in stated.items():
        if name not in clouds or layout not in (POINTS_FIRST, CHANNELS_FIRST):
            raise Error(
                f"{name}:{layout} is no cloud layout of this model. Name an input with three axes, "
                f"and {POINTS_FIRST} or {CHANNELS_FIRST}."
            )
    return [_input_port(graph, x, stated.get(x.name or "") or _layout(x)) for x in inputs]


def output_ports(graph: ir.Graph) -> list[Port]:
    return [_port(value) for value in graph.outputs]


def _port(value: ir.Value, layout: str | None = None) -> Port:
    if value.dtype is None or not isinstance(value.type, ir.TensorType):
        raise Error(f"{value.name} is not a tensor. edge3d runs only models of tensors.")
    shape = [size if isinstance(size, int) else size.value or "any" for size in dims(value)]
    return Port(value.name or "", value.dtype.numpy().name, shape, layout)


def _input_port(graph: ir.Graph, value: ir.Value, layout: str | None) -> Port:
    port = _port(value, layout)
    if not port.is_cloud:
        return port
    width = port.shape[3 - port.point_axis]
    if not isinstance(width, int) or width < len(XYZ):
        raise Error(f"{port} is not laid out as {layout}: it needs x, y and z. Swap N and C.")
    coordinates = _coordinates(value) if layout == POINTS_FIRST else value
    steps = [(node, schema_of(node)) for node in _preprocessing(coordinates)]
    is_metric = any(
        x and x.metric_attribute and attribute(node, x.metric_attribute) for node, x in steps
    )
    sides = (x.grid_side(**attributes(node)) for node, x in steps if x and x.grid_side)
    return dataclasses.replace(
        port,
        fields=XYZ + [f"channel {index}" for index in range(len(XYZ), width)],
        units="m" if is_metric else None,
        absent_rows_safe=ignores_absent_rows(graph, value, port.point_axis),
        is_centred=_is_centred(coordinates),
        grid_side=next(filter(None, sides), None),
        preprocessing=[_describe(node) for node, _ in steps],
        bounds=next((x.bounds(**attributes(node)) for node, x in steps if x and x.bounds), None),
    )


def _coordinates(cloud: ir.Value) -> ir.Value:
    """Its x, y and z alone, where the graph starts by parting them from the fields."""
    parts = [(sliced_range(node, 2), node) for node in users(cloud) if not is_op(node, "Shape")]
    placed = [(kept, node) for kept, node in parts if not kept or min(kept) < len(XYZ)]
    is_parted = len(placed) == 1 and placed[0][0] == range(len(XYZ))
    return placed[0][1].outputs[0] if is_parted and not cloud.is_graph_output() else cloud


def _is_centred(cloud: ir.Value) -> bool:
    def centres(node: ir.Node) -> bool:
        schema = schema_of(node)
        if schema is not None and schema.selects_points:
            return _is_centred(node.outputs[0])
        return schema is not None and schema.centres

    return not cloud.is_graph_output() and set(map(centres, users(cloud))) == {True}


def _preprocessing(cloud: ir.Value) -> list[ir.Node]:
    """The operators that each turn the cloud into another, or into a grid."""
    for node in users(cloud):
        schema = schema_of(node)
        if (
            schema
            and (schema.gives_coordinates or schema.gives_occupancy)
            and len(node.outputs) == 1
        ):
            return [node, *_preprocessing(node.outputs[0])]
    return []


def _describe(node: ir.Node) -> str:
    def show(value: object) -> str:
        return ",".join(map(show, value)) if isinstance(value, list) else f"{value:.7g}"

    return " ".join([node.op_type, *(f"{key}={show(x)}" for key, x in attributes(node).items())])


def _layout(value: ir.Value) -> str | None:
    if value.dtype is None or not value.dtype.is_floating_point():
        return None
    if rank(value) == 5 and dims(value)[1] == 1:
        return GRID
    found = [
        layout
        for layout, axis in ((POINTS_FIRST, 2), (CHANNELS_FIRST, 1))
        if rank(value) == 3 and dims(value)[axis] in CLOUD_WIDTHS and _holds_channels(value, axis)
    ]
    return found[0] if len(found) == 1 else None


def _holds_channels(start: ir.Value, start_axis: int) -> bool:
    """Whether a point operator, or a layer that treats each point alone, reads channels there."""
    waiting, seen = [(start, start_axis)], set()
    while waiting:
        value, axis = waiting.pop()
        for node, index in value.uses():
            if (channel_axis := _channel_axis(node, index)) is not None:
                if channel_axis == axis:
                    return True
                continue
            following = (node.outputs[0], _axis_after(node, value, axis))
            if following[1] is not None and following not in seen:
                seen.add(following)
                waiting.append((following[0], following[1]))
    return False


def _channel_axis(node: ir.Node, index: int) -> int | None:
    """None if `node` is neither a layer nor a point operator, and -1 if it mixes points."""
    if (schema := schema_of(node)) and index in schema.clouds:
        return 2
    if is_op(node, *_WEIGHTS_INPUT) and index == 0:
        weights = operand(node, _WEIGHTS_INPUT[node.op_type])
        if "Conv" in node.op_type:
            return 1 if set(dims(weights)[2:]) == {1} else -1
        if rank(weights) == 2:  # Otherwise it multiplies by a matrix for each cloud.
            return rank(operand(node)) - 1
    if binary := BinaryLayer.making(node.outputs[0]):
        return binary.axis if set(binary.weight_shape[2:]) <= {1} else -1
    return None


def _axis_after(node: ir.Node, value: ir.Value, axis: int) -> int | None:
    output = node.outputs[0]
    if is_op(node, "Transpose", "Squeeze", "Unsqueeze"):
        return moved_axis(node, axis)
    if rank(output) == rank(value) and not is_op(node, "Reshape"):
        return axis
    keeps_last = axis == rank(value) - 1 and dims(output)[-1:] == dims(value)[-1:]
    return rank(output) - 1 if keeps_last else None
