"""A graph's inputs, outputs and memory needs, for its manifest."""

import math

import onnx_ir as ir

from edge3d.errors import Error
from edge3d.manifest import Port
from edge3d.ops.dispatch import DOMAIN
from edge3d.passes.graph import dims, is_op, rank, users

_CENTRING = ("Voxelize", "VoxelizeBits", "Normalize")
_SEARCHING = ("Downsample", "FarthestPointSample", "NearestNeighbors", "BallQuery")
_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


def input_ports(graph: ir.Graph) -> list[Port]:
    ports = []
    for value in graph.inputs:
        if value.is_initializer():
            continue
        centring = [is_op(node, *_CENTRING, domain=DOMAIN) for node in users(value)]
        searching = [is_op(node, *_SEARCHING, domain=DOMAIN) for node in users(value)]
        is_cloud = rank(value) == 3 and dims(value)[2] == 3 and any(centring + searching)
        ports.append(_port(value, is_cloud, is_cloud and all(centring)))
    return ports


def output_ports(graph: ir.Graph) -> list[Port]:
    return [_port(value) for value in graph.outputs]


def _port(value: ir.Value, is_cloud: bool = False, is_centred: bool = False) -> Port:
    if value.dtype is None or not isinstance(value.type, ir.TensorType):
        raise Error(f"{value.name} is not a tensor. edge3d runs only models of tensors.")
    shape = [size if isinstance(size, int) else size.value or "any" for size in dims(value)]
    return Port(value.name or "", value.dtype.numpy().name, shape, is_cloud, is_centred)


def weight_bytes(graph: ir.Graph) -> int:
    return sum(x.const_value.nbytes for x in graph.initializers.values() if x.const_value)


def activation_bytes(graph: ir.Graph) -> int:
    """The most that tensors between nodes hold at once, with every free axis at one.

    An activation or a view that can overwrite its input counts as doing so.
    """
    order = {node: index for index, node in enumerate(graph)}
    alive: dict[ir.Value, int] = {}
    peak = 0
    for node, index in order.items():
        ending = [x for x in alive if all(order.get(user, 0) <= index for user in users(x))]
        made = {x: _size(x) for x in node.outputs if not x.is_graph_output()}
        reused = sum(alive[x] for x in ending) if is_op(node, "Relu", "Add", *_VIEWS) else 0
        peak = max(peak, sum(alive.values()) + max(sum(made.values()) - reused, 0))
        alive = {x: size for x, size in (alive | made).items() if x not in ending}
    return peak


def _size(value: ir.Value) -> int:
    count = math.prod(size for size in dims(value) if isinstance(size, int))
    return int(count * value.dtype.itemsize) if value.dtype else 0
