"""A graph's inputs and outputs, for its manifest."""

import onnx_ir as ir

from edge3d.errors import Error
from edge3d.graph.nodes import dims, rank, schema_of, users
from edge3d.manifest import Port


def input_ports(graph: ir.Graph) -> list[Port]:
    ports = []
    for value in graph.inputs:
        if value.is_initializer():
            continue
        schemas = [schema_of(node) for node in users(value)]
        is_cloud = rank(value) == 3 and dims(value)[2] == 3 and any(x and x.clouds for x in schemas)
        centring = [x and x.centres for x in schemas]
        ports.append(_port(value, is_cloud, is_cloud and all(centring)))
    return ports


def output_ports(graph: ir.Graph) -> list[Port]:
    return [_port(value) for value in graph.outputs]


def _port(value: ir.Value, is_cloud: bool = False, is_centred: bool = False) -> Port:
    if value.dtype is None or not isinstance(value.type, ir.TensorType):
        raise Error(f"{value.name} is not a tensor. edge3d runs only models of tensors.")
    shape = [size if isinstance(size, int) else size.value or "any" for size in dims(value)]
    return Port(value.name or "", value.dtype.numpy().name, shape, is_cloud, is_centred)
