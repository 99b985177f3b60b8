"""Searches and gathers in ONNX files that torch exported with no help from edge3d."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
from torch import nn

from support import graphs, networks, research_models
from support.clouds import random_clouds
from support.graphs import lower

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)


class Function(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


@pytest.fixture(params=[False, True], ids=["torchscript", "dynamo"])
def lowered(request, tmp_path):
    """The lowered graph's operators, once its engine has matched the model."""

    def lowered(model, width=3):
        x = np.random.default_rng(0).normal(size=(2, 40, width)).astype(np.float32)
        path = tmp_path / "model.onnx"
        torch.onnx.export(
            model.eval(),
            (torch.tensor(x),),
            path,
            dynamo=request.param,
            input_names=["x"],
            verbose=False,
        )
        proto = onnx.load(path)
        actual = graphs.engine_of(proto).run({"x": x}).values()
        for got, expected in zip(actual, graphs.run_stock(proto, x), strict=True):
            np.testing.assert_allclose(got, expected, atol=3e-3)  # The root of a rounding error.
        return graphs.operators(lower(proto).model)

    torch.manual_seed(0)
    return lowered


def differences(x):
    return x[:, :9, None] - x[:, None]


SEARCHES = {
    "negated product": lambda x: research_models.knn(x.transpose(1, 2), 5),
    "cdist": lambda x: torch.cdist(x[:, :30], x).topk(5, largest=False),
    "sort and slice": lambda x: [
        y[..., 1:4] for y in research_models.square_distance(x[:, :9], x).sort()
    ],
    "differences": lambda x: differences(x).square().sum(3).topk(5, largest=False),
    "without the query's length": lambda x: (
        2 * x[:, :9] @ x.transpose(1, 2) - (x * x).sum(2)[:, None]
    ).topk(5)[1],
    "distances that something else uses": lambda x: (
        (d := differences(x).square().sum(3)).topk(5, largest=False)[1],
        d,
    ),
}
NEAR_MISSES = {
    "farthest": lambda x: differences(x).square().sum(3).topk(5)[1],
    "manhattan": lambda x: differences(x).abs().sum(3).topk(5, largest=False)[1],
    "dot product": lambda x: (x @ x.transpose(1, 2)).topk(5)[1],
    "weighted axes": lambda x: (
        (differences(x) * torch.tensor([1, 1, 1.01])).square().sum(3).topk(5, largest=False)[1]
    ),
    "values that are not distances": lambda x: (
        2 * x[:, :9] @ x.transpose(1, 2) - (x * x).sum(2)[:, None]
    ).topk(5),
    "capped": lambda x: differences(x).square().sum(3).clamp(max=1e4).topk(5, largest=False)[1],
}


@pytest.mark.parametrize("name", SEARCHES)
def test_spellings_of_knn(lowered, name):
    operators = lowered(Function(SEARCHES[name]))
    assert "NearestNeighbors" in operators and "TopK" not in operators


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_what_only_looks_like_knn_is_left_alone(lowered, name):
    assert "TopK" in lowered(Function(NEAR_MISSES[name]))


def by_gather(x):
    flat = (
        research_models.knn(x.transpose(1, 2), 5).flatten(1)[..., None].expand(-1, -1, x.shape[2])
    )
    return x.gather(1, flat).reshape(len(x), -1, 5, x.shape[2])


def with_centres(x, neighbours):
    return torch.cat([x[:, :, None].expand_as(neighbours), neighbours - x[:, :, None]], 3).permute(
        0, 3, 1, 2
    )


EDGES = {
    "flat index": lambda x: research_models.edge_features(x.transpose(1, 2), 5),
    "batch index": lambda x: with_centres(
        x, research_models.index_points(x, research_models.knn(x.transpose(1, 2), 5))
    ),
    "gather": lambda x: with_centres(x, by_gather(x)),
}


def edge_conv(function):
    return Function(
        function,
        networks.calibrated(research_models.shared_mlp(16, 12, 7), torch.randn(3, 16, 4, 4)),
    )


@pytest.mark.parametrize("name", EDGES)
def test_edge_conv_around_each_gather_is_fused(lowered, name):
    operators = lowered(edge_conv(lambda x, mlp: mlp(EDGES[name](x)).amax(3)), width=8)
    assert {"NearestFeatures", "FusedEdgeConv"} <= set(operators)
    assert not any("Gather" in operator for operator in operators)


def test_edges_that_something_else_uses(lowered):
    model = edge_conv(lambda x, mlp: (mlp(edges := EDGES["flat index"](x)).amax(3), edges))
    assert {"GatherND", "FusedEdgeConv"} <= set(lowered(model, width=8))


@pytest.mark.parametrize(
    "edges",
    [
        lambda x: with_centres(x, by_gather(x)).abs(),
        lambda x: with_centres(x, x.flatten(0, 1)[research_models.knn(x.transpose(1, 2), 5)]),
        lambda x: torch.cat([by_gather(x), x[:, None, :5].expand(-1, 40, -1, -1)], 3).permute(
            0, 3, 1, 2
        ),
    ],
    ids=["not linear", "from the first cloud only", "not the centre"],
)
def test_what_only_looks_like_an_edge_is_left_alone(lowered, edges):
    assert "FusedEdgeConv" not in lowered(edge_conv(lambda x, mlp: mlp(edges(x)).amax(3)), width=8)


@pytest.mark.parametrize(("second", "scale", "samplings"), [(5, 1.0, 1), (12, 1.0, 2), (5, 3.0, 2)])
def test_a_second_fps_on_the_same_samples_is_a_slice(second, scale, samplings):
    stretch = "" if scale == 1 else "moved = Mul (first, stretch)"
    proto = graphs.from_text(
        f"""g (float[B, N, 3] x) => (float[B, {second}, 3] y)
            <int64[B, 8] i, float[B, 8, 3] first, int64[B, {second}] j> {{
            i, first, a = edge3d.FarthestPointSample <samples = 8> (x)
            {stretch}
            j, b, c = edge3d.FarthestPointSample <samples = {second}>
                ({"moved" if stretch else "first"})
            column = Unsqueeze (j, two)
            y = GatherND <batch_dims = 1> (first, column)
        }}""",
        two=[2],
        stretch=[1, 1, scale * 1.0],
    )
    proto.opset_import.add(domain="edge3d", version=1)
    model = lower(proto).model
    assert graphs.operators(model).count("FarthestPointSample") == samplings
    for count in (3, 50):
        x = random_clouds(2, count)
        np.testing.assert_array_equal(
            *(graphs.run_node_by_node(m, x) for m in (model, ir.from_proto(proto)))
        )
