"""Building graphs in memory, for tests of passes and kernels."""

import functools
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import torch

from edge3d import backends
from edge3d.backends.base import ShapeRange
from edge3d.backends.onnxruntime.cpu import stock_session
from edge3d.backends.torch.program import Network, Program
from edge3d.compiler import lowering
from edge3d.compiler.build import make_plan
from edge3d.compiler.model_file import ModelFile
from edge3d.compiler.target import Precision, Target
from edge3d.runtime.engine import Engine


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


def target(backend="torch", **precision):
    """By default, one for which no pass adds kernels of its own in place of standard operators."""
    return Target(backend, Precision.of(**precision))


def lower(proto, **options):
    return lowering.lower(proto, target(**options))


def lower_baseline(proto, **options):
    return lowering.lower_baseline(proto, target(**options))


def plan_of(proto, backend="onnxruntime", **precision):
    source = ModelFile(Path("model.onnx"), None, "", proto)
    return make_plan(lower(proto, backend=backend, **precision), source, Path(), ShapeRange())


def saved_plan(proto, folder, backend="onnxruntime", **precision):
    """Unlike `edge3d.build`, it spends no time on checks."""
    backends.named(backend).save(plan_of(proto, backend, **precision), folder / "engine.plan")
    return folder / "engine.plan"


def engine_of(proto, backend="onnxruntime", threads=1, **precision):
    return Engine.from_plan(plan_of(proto, backend, **precision), threads)


@functools.cache
def lowered_file(path, int1) -> ir.Model:
    return lower(ModelFile.open(path).proto, int1=int1).model


def run_node_by_node(model, *inputs):
    """Runs a lowered graph with its kernels on the device that the test has chosen."""
    tensors = [torch.from_numpy(x) for x in inputs]
    return [
        x.numpy() for x in Program(Network(model.graph, torch.device("cpu")), tensors).first_outputs
    ]
