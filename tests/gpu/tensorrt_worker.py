"""The parts of the TensorRT tests that need a process of their own.

TensorRT-RTX has the real parser and builder, and the lean runtime has the real plugin registry.
Both work without a GPU. Usage: python tensorrt_worker.py FUNCTION REQUEST.pickle REPLY.pickle
"""

import ctypes
import pickle
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from edge3d import native
from edge3d.backends import tensorrt as backend
from edge3d.backends import tensorrt_builder as builder
from edge3d.backends.base import ShapeRange
from edge3d.backends.onnxruntime import stock_session
from edge3d.manifest import Manifest


def _open(data):
    return ir.from_proto(onnx.load_model_from_string(data))


def build_plans(jobs):
    """Each job is a model and a manifest's text."""
    import tensorrt_rtx as trt

    logger = trt.Logger(trt.Logger.ERROR)
    return {
        name: builder.build_plan(
            trt, logger, _open(data), Manifest.find(text.encode(), name), ShapeRange()
        )
        for name, (data, text) in jobs.items()
    }


def parse_plugin_nodes(request):
    """The fields that the parser hands over for each plugin node, by its output's name.

    This parser has no plugin layers. A creator that records its fields and returns nothing ends
    the parse cleanly. The node then becomes graph inputs, and the parse runs again, until the
    standard operators that are left parse on their own.
    """
    import tensorrt_rtx as trt

    models, field_names = request
    received = []

    class Recorder(trt.IPluginCreatorV3One):
        def __init__(self, name):
            super().__init__()
            self.name, self.plugin_version = name, backend.PLUGIN_VERSION
            self.plugin_namespace = backend.PLUGIN_NAMESPACE
            self.field_names = trt.PluginFieldCollection(
                [trt.PluginField(x) for x in field_names[name]]
            )

        def create_plugin(self, name, fields, phase):
            received.append((name, [(x.name, x.type.name, np.array(x.data)) for x in fields]))

    recorders = [Recorder(name) for name in field_names]
    for recorder in recorders:
        assert trt.get_plugin_registry().register_creator(recorder, backend.PLUGIN_NAMESPACE)
    logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
    trt_builder = trt.Builder(logger)

    def parse(model):
        network = trt_builder.create_network(
            1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        )
        builder.parse(trt.OnnxParser(network, logger), builder.for_parser(model))

    fields = {}
    for key, data in models.items():
        model, fields[key] = _open(data), {}
        while left := {node.name: node for node in model.graph if node.domain}:
            received.clear()
            try:
                parse(model)
            except builder.Error:
                if not received:
                    raise
            name, given = received[0]
            fields[key][left[name].outputs[0].name] = given
            _replace_with_inputs(model.graph, left[name])
        parse(model)
    return fields


def _replace_with_inputs(graph, node):
    for output in node.outputs:
        stand_in = ir.val(f"{output.name}_given", output.dtype, output.shape)
        graph.inputs.append(stand_in)
        copy = ir.node(
            "Identity",
            [stand_in],
            outputs=[ir.val(f"{output.name}_copy", output.dtype, output.shape)],
        )
        graph.insert_before(node, copy)
        output.replace_all_uses_with(copy.outputs[0], replace_graph_outputs=True)
    graph.remove(node, safe=True)


def list_creators(library):
    import tensorrt_lean as trt

    backend.load_plugins(trt, library)
    backend.load_plugins(trt, library)  # A second load must be harmless.
    creators = [x for x in trt.get_plugin_registry().all_creators if x.plugin_namespace == "edge3d"]
    return {creator.name: [field.name for field in creator.field_names] for creator in creators}


def run_networks(request):
    """Runs each network node by node: plugins as TensorRT does, the rest in ONNX Runtime."""
    import tensorrt_lean as trt

    library, jobs = request
    backend.load_plugins(trt, library)
    results = {}
    for key, (data, fields, feeds) in jobs.items():
        model = _open(data)
        values = {x.name: x.const_value.numpy() for x in model.graph.initializers.values()} | feeds
        for node in model.graph:
            inputs = [np.array(values[x.name], order="C") for x in node.inputs]
            if node.domain:
                outputs = _run_plugin(
                    trt, library, node.op_type, fields[node.outputs[0].name], inputs
                )
            else:
                outputs = _run_standard(model, node, inputs)
            values.update(zip((x.name for x in node.outputs), outputs, strict=True))
        results[key] = [values[x.name] for x in model.graph.outputs]
    return results


def _run_standard(model, node, arrays):
    inputs = [ir.val(f"x{i}", x.dtype, x.shape) for i, x in enumerate(node.inputs)]
    copy = ir.node(
        node.op_type, inputs, dict(node.attributes), outputs=[ir.val("y", node.outputs[0].dtype)]
    )
    graph = ir.Graph(
        inputs, copy.outputs, nodes=[copy], name="one", opset_imports={"": model.opset_imports[""]}
    )
    session = stock_session(ir.to_proto(ir.Model(graph, ir_version=9)).SerializeToString(), 1)
    return session.run(None, {x.name: array for x, array in zip(inputs, arrays, strict=True)})


def _run_plugin(trt, library, name, fields, inputs):
    types = {"float32": trt.float32, "int32": trt.int32, "int64": trt.int64}
    fields = [(key, getattr(trt.PluginFieldType, kind), data) for key, kind, data in fields]
    specs, workspace_bytes = _drive_build_phase(library, name, fields, inputs, types)
    outputs = [np.empty(shape, dtype) for dtype, shape in specs]

    creator = trt.get_plugin_registry().get_creator(
        name, backend.PLUGIN_VERSION, backend.PLUGIN_NAMESPACE
    )
    given = trt.PluginFieldCollection(
        [trt.PluginField(key, data, kind) for key, kind, data in fields]
    )
    built = creator.create_plugin(name, given, trt.TensorRTPhase.BUILD)
    runtime = trt.IPluginV3OneRuntime  # Its methods take the plugin itself.
    stored = runtime.get_fields_to_serialize(built)
    copies = [(x.name, np.array(x.data), x.type) for x in stored]
    del stored, built
    reloaded = trt.PluginFieldCollection([trt.PluginField(*field) for field in copies])
    plugin = creator.create_plugin(name, reloaded, trt.TensorRTPhase.RUNTIME).clone()

    def describe(array):
        description = trt.PluginTensorDesc()
        description.dims, description.type = array.shape, types[array.dtype.name]
        description.format = trt.TensorFormat.LINEAR
        return description

    descriptions = [list(map(describe, arrays)) for arrays in (inputs, outputs)]
    addresses = [[x.ctypes.data for x in arrays] for arrays in (inputs, outputs)]
    workspace = np.empty(workspace_bytes, np.uint8)
    runtime.on_shape_change(plugin, *descriptions)
    runtime.enqueue(plugin, *descriptions, *addresses, workspace.ctypes.data, 0)
    return outputs


class _Field(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int32),
        ("length", ctypes.c_int32),
    )


def _drive_build_phase(library, name, fields, inputs, types):
    """The outputs' types and shapes, and the workspace. See tests/native/drive_plugin.cpp."""
    layout, names = native._TENSOR, {int(code): name for name, code in types.items()}
    packed = b"".join(
        layout.pack(int(types[x.dtype.name]), x.ndim, *x.shape, *[0] * (8 - x.ndim)) for x in inputs
    )
    table = (_Field * len(fields))(
        *(_Field(k.encode(), x.ctypes.data, int(kind), x.size) for k, kind, x in fields)
    )
    outputs, workspace = ctypes.create_string_buffer(8 * layout.size), ctypes.c_size_t()
    count = ctypes.CDLL(library).drive_build_phase(
        name.encode(), table, len(fields), packed, len(inputs), outputs, ctypes.byref(workspace)
    )
    assert count > 0, f"{name} failed at step {-count}"
    described = list(layout.iter_unpack(outputs.raw))[:count]
    return [(names[code], shape[:rank]) for code, rank, *shape in described], workspace.value


if __name__ == "__main__":
    function, request, reply = sys.argv[1:]
    Path(reply).write_bytes(
        pickle.dumps(globals()[function](pickle.loads(Path(request).read_bytes())))
    )
