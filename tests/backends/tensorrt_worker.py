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

from edge3d.backends.base import ShapeRange
from edge3d.backends.onnxruntime.cpu import stock_session
from edge3d.backends.tensorrt import builder
from edge3d.backends.tensorrt import library as backend
from edge3d.manifest import Manifest
from edge3d.ops import native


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


class _Field(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int32),
        ("length", ctypes.c_int32),
    )


def _run_plugin(trt, library, name, fields, inputs):
    """The registry creates it, and tests/native/drive_plugin.cpp takes it through both phases."""
    fields = [(key, data, getattr(trt.PluginFieldType, kind)) for key, kind, data in fields]
    creator = trt.get_plugin_registry().get_creator(
        name, backend.PLUGIN_VERSION, backend.PLUGIN_NAMESPACE
    )
    given = trt.PluginFieldCollection([trt.PluginField(*field) for field in fields])
    assert creator.create_plugin(name, given, trt.TensorRTPhase.BUILD) is not None

    codes = {"float32": int(trt.float32), "int32": int(trt.int32), "int64": int(trt.int64)}
    layout, driver = native._TENSOR, ctypes.CDLL(library)

    def described(arrays):
        return b"".join(
            layout.pack(codes[x.dtype.name], x.ndim, *x.shape, *[0] * (8 - x.ndim)) for x in arrays
        )

    table = [_Field(key.encode(), x.ctypes.data, int(kind), x.size) for key, x, kind in fields]
    node = name.encode(), (_Field * len(table))(*table), len(table)
    shapes, workspace_bytes = ctypes.create_string_buffer(8 * layout.size), ctypes.c_size_t()
    count = driver.drive_build_phase(
        *node, described(inputs), len(inputs), shapes, ctypes.byref(workspace_bytes)
    )
    assert count > 0, f"{name} failed at step {-count} of the build"

    dtypes = {code: dtype for dtype, code in codes.items()}
    outputs = [
        np.empty(shape[:rank], dtypes[code])
        for code, rank, *shape in [*layout.iter_unpack(shapes.raw)][:count]
    ]
    arrays, workspace = inputs + outputs, np.empty(workspace_bytes.value, np.uint8)
    buffers = (ctypes.c_void_p * len(arrays))(*(x.ctypes.data for x in arrays))
    status = driver.drive_run_phase(
        *node, described(arrays), len(inputs), count, buffers, workspace.ctypes
    )
    assert status == 0, f"{name} failed at step {-status} of the run"
    return outputs


if __name__ == "__main__":
    function, request, reply = sys.argv[1:]
    Path(reply).write_bytes(
        pickle.dumps(globals()[function](pickle.loads(Path(request).read_bytes())))
    )
