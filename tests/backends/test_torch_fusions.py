"""The torch back end's merged steps, against ONNX Runtime on the graph as it stands."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch

from edge3d.backends.torch.program import Network, Program
from support import graphs

LAYER = "product = MatMul (x, w)"
FINITE = "nan = IsNaN (x)  inf = IsInf {} (x)  either = Or (nan, inf)  y = Where (either, c, x)"
# The nodes, and how many steps they should take.
CASES = {
    "bias and ReLU": (f"{LAYER}  sum = Add (product, b)  y = Relu (sum)", 1),
    "maximum of rows": (
        f"{LAYER}  most = ReduceMax (product, rows)  sum = Add (most, b)  y = Relu (sum)",
        1,
    ),
    "maximum of channels": (f"{LAYER}  most = ReduceMax (product, last)  y = Add (most, b)", 3),
    "product used twice": (f"{LAYER}  sum = Add (product, b)  y = Mul (sum, product)", 3),
    "scaled Gemm": (
        "flat = Flatten <axis = 2> (x)  sum = Gemm <alpha = 2.0> (flat, w, b)  y = Relu (sum)",
        3,
    ),
    "light layer in float16": (
        """half = Cast <to = 10> (x)  w16 = Cast <to = 10> (w)
        product = MatMul (half, w16)  y = Cast <to = 1> (product)""",
        1,
    ),
    "finite or constant": (FINITE.format(""), 1),
    "only one infinity": (FINITE.format("<detect_negative = 0>"), 4),
}


@pytest.mark.parametrize("name", CASES)
def test_merged_steps_give_the_graphs_values(name):
    nodes, step_count = CASES[name]
    proto = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18]>
        case (float[2, 5, 3] x) => (y)
        <float[3, 2] w = {{1, -2, 3, 4, -5, 6}}, float[2] b = {{-7, 8}}, float c = {{9}},
         int64[1] rows = {{1}}, int64[1] last = {{-1}}> {{ {nodes} }}""")
    proto = onnx.shape_inference.infer_shapes(proto)
    x = np.random.default_rng(0).integers(-9, 9, (2, 5, 3)).astype(np.float32)
    if "IsNaN" in nodes:
        x[0, 0] = np.nan, np.inf, -np.inf
    inputs = [torch.from_numpy(x)]
    program = Program(Network(ir.from_proto(proto).graph, torch.device("cpu")), inputs)
    assert len(program.steps) == step_count
    np.testing.assert_array_equal(program(inputs)[0], graphs.run_stock(proto, x)[0])
