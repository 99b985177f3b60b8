import numpy as np
import onnx
import onnx_ir as ir

from support import graphs, networks
from support.graphs import lower


def layer_types(model):
    return [
        node.outputs[0].dtype.name
        for node in model.graph
        if node.op_type in ("Conv", "MatMul", "Gemm")
    ]


def test_a_run_of_layers_is_cast_once_at_each_end():
    model = lower(onnx.load(networks.exported("voxnet")), fp16=True).model
    assert layer_types(model) == ["FLOAT16"] * 4
    assert graphs.operators(model).count("Cast") == 2
    assert model.graph.outputs[0].dtype == ir.DataType.FLOAT


def test_layers_that_read_coordinates_and_binary_sums_stay_float32():
    points = lower(onnx.load(networks.exported("fastpointnn")), fp16=True).model
    assert layer_types(points)[:3] == ["FLOAT", "FLOAT", "FLOAT16"]
    binary = lower(onnx.load(networks.exported("voxnet-binary")), fp16=True).model
    assert layer_types(binary) == ["FLOAT"] * 4


def test_weights_beyond_float16_stay_float32():
    proto = graphs.from_text(
        "g (float[1, 2] x) => (float[1, 2] y) { y = MatMul (x, w) }", w=np.eye(2) * 1e5
    )
    assert layer_types(lower(proto, fp16=True).model) == ["FLOAT"]
