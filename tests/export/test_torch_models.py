"""Unmodified PointNet++ and DGCNN code, through export."""

import json
import sys

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import edge3d_export
from edge3d import ops
from edge3d.cli import main
from edge3d_export import adapt, pointnet2_ops
from edge3d_export.portable_calls import PortableCalls
from support import graphs, networks, research_models
from support.graphs import lower


def clouds(*counts, seed=0):
    return torch.from_numpy(ops.normalize(networks.objects(*counts, seed=seed))).mT.contiguous()


@pytest.mark.parametrize(
    ("make", "swapped", "fused"),
    [
        (
            research_models.PointNet2,
            ["farthest_point_sample", "query_ball_point", "index_points"],
            2,
        ),
        (
            lambda: research_models.PointNet2(multi_scale=True),
            ["farthest_point_sample", "query_ball_point", "index_points"],
            6,
        ),
        (research_models.DGCNN, ["knn"], 4),
    ],
    ids=["PointNet++", "PointNet++ multi-scale", "DGCNN"],
)
@torch.no_grad()
def test_export_swaps_helpers_and_the_engine_matches_the_original(tmp_path, make, swapped, fused):
    torch.manual_seed(0)
    model, originals = networks.calibrated(make(), clouds(*[260] * 4)), dict(vars(research_models))
    report = edge3d_export.export(model, clouds(260), tmp_path / "model.onnx")
    assert report.swapped == [f"support.research_models.{name}" for name in swapped]
    assert report.inputs[0].shape == ["batch", 3, "count"] and vars(research_models) == originals

    proto = onnx.load(tmp_path / "model.onnx")
    operators = graphs.operators(lower(proto).model)
    assert len(proto.graph.node) < 500 and operators.count("FusedEdgeConv") == fused
    assert operators.count("FarthestPointSample") <= 1
    x = clouds(300, 300, 300, seed=1)
    with adapt.as_written(adapt.find_helpers(model)):
        expected = model(x).numpy()
    errors = np.abs(graphs.engine_of(proto)(x) - expected).max(1)
    assert np.median(errors) < 0.01 * np.ptp(expected, axis=0).max()


SOURCE = """
import torch
from pointnet2_ops.pointnet2_modules import PointnetFPModule, PointnetSAModule

class Net(torch.nn.Module):
    def __init__(self, parts):
        super().__init__()
        self.down = PointnetSAModule(npoint=16, radius=0.5, nsample=8, mlp=[0, 8, 12])
        self.whole = PointnetSAModule(mlp=[12, 6])
        self.middle, self.up = PointnetFPModule([18, 9]), PointnetFPModule([9, parts])

    def forward(self, xyz):
        xyz = xyz.cuda() + torch.zeros(3, device="cuda")
        centres, features = self.down(xyz, None)
        features = self.middle(centres, None, features, self.whole(centres, features)[1])
        return self.up(xyz, centres, None, features)
"""


def test_the_command_exports_a_model_that_needs_pointnet2_ops(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "parts_net.py").write_text(SOURCE)
    pointnet2_ops.install()
    exec(SOURCE, namespace := {})
    x = clouds(70, 70).mT.contiguous()
    with PortableCalls():
        model = networks.calibrated(namespace["Net"](5), x)
        expected = model(x).detach()
    torch.save({"model_state_dict": nn.ModuleDict({"module": model}).state_dict()}, "weights.pth")

    command = ["export", "parts_net.py:Net(5)", "--shapes", "points:1x100x3", "--json"]
    assert main(command) == 1
    assert main([*command, "--weights", "weights.pth"]) == 0
    assert json.loads(capsys.readouterr().out)["inputs"][0]["shape"] == ["batch", "count", 3]
    np.testing.assert_allclose(graphs.engine_of(onnx.load("model.onnx"))(x), expected, atol=1e-4)


def test_pointnet2_ops_functions_are_channel_first_with_int32_indices():
    xyz = torch.tensor([[[0.0, 0, 0], [1, 0, 0], [4, 0, 0]]])
    features = torch.tensor([[[10.0, 20, 30]]], requires_grad=True)
    samples = pointnet2_ops.furthest_point_sample(xyz, 2)
    assert samples.dtype == torch.int32 and pointnet2_ops.gather_operation(
        features, samples
    ).tolist() == [[[10, 30]]]
    ball = pointnet2_ops.ball_query(1.5, 3, xyz, xyz[:, :1])
    assert pointnet2_ops.grouping_operation(features, ball).tolist() == [[[[10, 20, 10]]]]
    distances, nearest = pointnet2_ops.three_nn(xyz[:, 2:], xyz)
    assert (distances.tolist(), nearest.tolist()) == ([[[0, 3, 4]]], [[[2, 1, 0]]])
    pointnet2_ops.three_interpolate(features, nearest, distances).sum().backward()
    assert features.grad.tolist() == [[[4, 3, 0]]]
