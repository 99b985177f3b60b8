"""Building graphs in memory, for tests of passes and kernels."""

import functools
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import torch

from edge3d import backends
from edge3d.backends.base import ShapeRange
from edge3d.backends.onnxruntime import stock_session
from edge3d.backends.torch_program import Network, Program
from edge3d.builder import make_plan
from edge3d.engine import Engine
from edge3d.lowering import lower
from edge3d.model_file import ModelFile


def from_text(graph, opset=18, **constants):
    """A model from ONNX text, with NumPy arrays as its initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> {graph}')
    for name, array in constants.items():
        array = np.asarray(array)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def operators(model):
    return [node.op_type for node in model.graph]


def run_stock(proto, *inputs):
    session = stock_session(proto.SerializeToString(), 1)
    return session.run(
        None, {x.name: value for x, value in zip(session.get_inputs(), inputs, strict=True)}
    )


def engine_of(proto, backend="onnxruntime", threads=1, **options):
    source = ModelFile(Path("model.onnx"), None, "", proto)
    fp16 = options.get("fp16", False)
    plan = make_plan(
        lower(proto, **options), backends.named(backend), source, Path(), ShapeRange(), fp16=fp16
    )
    return Engine.from_plan(plan, threads)


@functools.cache
def lowered_file(path, int1) -> ir.Model:
    return lower(ModelFile.open(path).proto, int1=int1).model


def run_node_by_node(model, *inputs):
    """Runs a lowered graph with its kernels on the device that the test has chosen."""
    tensors = [torch.from_numpy(x) for x in inputs]
    return [
        x.numpy() for x in Program(Network(model.graph, torch.device("cpu")), tensors).first_outputs
    ]
