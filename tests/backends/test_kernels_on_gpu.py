"""The CUDA kernels against the CPU's, at sizes that the shim is too slow for."""

import numpy as np
import pytest
import torch

from edge3d import ops, pretrained
from edge3d.backends.torch.program import Network, Program
from edge3d.checking.street import street
from edge3d.ops.schema import DOMAIN
from support import graphs, networks

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="needs a GPU and a CUDA torch"
)

ROUNDED = ("FusedEdgeConv", "ScatterCells", "RowArithmetic")


def sweeps(count):
    return np.stack([street(count, np.random.default_rng(seed))[0] for seed in range(2)])


ON_SWEEPS = {
    "fps": lambda x: ops.sample(x, 4096),
    "downsample": lambda x: [ops.downsample(x, 2048)],
    "knn": lambda x: ops.knn(x, x[:, ::7], 40),
    "ball query": lambda x: [ops.ball_query(x, x[:, ::7] + 0.2, 0.3, 40)],
    "normalize": lambda x: [ops.normalize(x)],
    "voxelize": lambda x: [ops.voxelize(x)],
    "drop strays": lambda x: [ops.drop_strays(x * x * x * x * x)],
    "align heading": lambda x: [ops.align_heading(x, 2)],
}


@pytest.mark.parametrize("count", [4096, 9000, 150_000])
@pytest.mark.parametrize("name", ON_SWEEPS)
def test_operators_on_sweeps(name, count):
    x = torch.from_numpy(sweeps(count))
    for actual, expected in zip(ON_SWEEPS[name](x.cuda()), ON_SWEEPS[name](x), strict=True):
        np.testing.assert_array_equal(actual.cpu(), expected)


@pytest.mark.parametrize("batch", [1, 40])
@pytest.mark.parametrize("name", [x for x in pretrained.names() if x.endswith(("40", "kitti"))])
def test_every_kernel_of_a_shipped_model(name, batch):
    def compare(step, values):
        step.run(values)
        if step.node.domain != DOMAIN:
            return
        inputs = [values.get(x, x) for x in step.arguments]
        outputs = step.function(*(x.cuda() for x in inputs))
        for actual, value in zip(outputs, step.node.outputs, strict=True):
            actual, expected = actual.cpu(), values[value]
            if step.node.op_type == "PackedBlock" and actual.is_floating_point():
                is_written = inputs[3][:, 1] >= 0  # Only live cells have rows.
                actual, expected = actual[is_written], expected[is_written]
            tolerance = 1e-4 * (step.node.op_type in ROUNDED)
            np.testing.assert_allclose(
                actual, expected, tolerance, tolerance, err_msg=step.node.op_type
            )

    x = sweeps(120_000)[:batch] if "kitti" in name else networks.objects(*[2048] * batch)
    graph = graphs.lowered_file(pretrained.path_of(name), "binary" in name).graph
    inputs = [torch.from_numpy(x)]
    Program(Network(graph, torch.device("cpu")), inputs)(inputs, compare)
