"""A helper is swapped only where it means what ours does."""

import inspect

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import edge3d_export
from edge3d_export import helper_probes, point_helpers
from support import graphs, research_models
from support.research_models import square_distance

POINTS = torch.rand(2, 60, 3, generator=torch.Generator().manual_seed(0))
SOME, INDICES = POINTS[:, :20], torch.zeros(2, 5, 4, dtype=torch.int64)


def nearest(k, distances):
    return distances.topk(k, largest=False, sorted=False).indices


def knn_point(nsample, xyz, new_xyz, max_distance=1.0):
    distances, indices = torch.cdist(new_xyz, xyz).topk(nsample, largest=False)
    return torch.where(distances > max_distance, indices[..., :1], indices)


def knn_without_zero_rows(k, xyz, new_xyz):
    return nearest(k, square_distance(new_xyz, xyz) + 1e30 * (xyz == 0).all(2)[:, None])


def knn_of_a_sample(k, xyz, new_xyz):
    return nearest(k, square_distance(new_xyz, xyz[:, :9000] if xyz.shape[1] > 9000 else xyz))


def knn_with_a_flag(x, k, dim9=False):
    return research_models.knn(x[:, :2] if dim9 else x, k)


def ball_or_first_point(*arguments):
    return research_models.query_ball_point(*arguments) % arguments[2].shape[1]


def ball(radius, k, xyz, new_xyz):
    return ball_or_first_point(radius, k, xyz, new_xyz)


def masked_rows(points, idx):
    return research_models.index_points(points, idx) * (idx >= 0)[..., None]


@pytest.mark.parametrize(
    ("ours", "own", "arguments", "reason"),
    [
        ("knn_point", lambda k, x, q: nearest(k, square_distance(q, x)), (4, POINTS, SOME), None),
        ("knn_point", lambda k, x, q: nearest(k, torch.cdist(q, x)), (4, POINTS, SOME + 1), None),
        ("knn_point", knn_point, (4, POINTS, SOME, 1e30), "no argument `max_distance`"),
        ("knn_point", lambda k, x, q: knn_point(k, x, q, 5e4), (4, POINTS, SOME), "other results"),
        ("knn_point", knn_without_zero_rows, (4, POINTS, SOME), "other results"),
        ("knn_point", knn_of_a_sample, (4, POINTS, SOME), "other sizes"),
        ("knn", lambda x, k, mask=None: research_models.knn(x, k), (POINTS.mT, 4), None),
        ("knn", lambda x, k, mask: research_models.knn(x, k), (POINTS.mT, 4, POINTS > 0), "`mask`"),
        ("knn", lambda x, k: research_models.knn(x, k).flip(2), (POINTS.mT, 4), "other results"),
        ("knn", lambda x, k: research_models.knn(x, k + 1)[..., 1:], (POINTS.mT, 4), "other"),
        ("knn", knn_with_a_flag, (POINTS.mT, 4), None),
        ("knn", knn_with_a_flag, (POINTS.mT, 4, True), "other results"),
        ("get_graph_feature", research_models.edge_features, (POINTS.mT, 4), None),
        ("query_ball_point", research_models.query_ball_point, (0.2, 8, POINTS, SOME + 1), None),
        ("query_ball_point", ball, (0.2, 8, POINTS, SOME), None),
        ("query_ball_point", ball, (0.2, 8, POINTS, SOME + 0.01), "other results"),
        ("index_points", research_models.index_points, (POINTS, INDICES), None),
        ("index_points", masked_rows, (POINTS, INDICES), "outside the cloud"),
    ],
)
def test_what_a_call_means(ours, own, arguments, reason):
    call = inspect.signature(own).bind(*arguments)
    call.apply_defaults()
    found = helper_probes.difference(own, getattr(point_helpers, ours), call)
    assert found is None if reason is None else reason in found


class NearEdges(nn.Module):
    def forward(self, x):
        return research_models.index_points(x, knn_point(4, x, x)).sum(2)


def test_a_helper_with_another_meaning_is_exported_as_it_is(tmp_path):
    report = edge3d_export.export(NearEdges(), POINTS, tmp_path / "model.onnx")
    assert report.swapped == ["support.research_models.index_points"]
    assert list(report.kept.values()) == ["ours has no argument `max_distance`"]
    sparse = 5 * POINTS
    found = graphs.run_stock(onnx.load(tmp_path / "model.onnx"), sparse.numpy())[0]
    np.testing.assert_allclose(found, NearEdges()(sparse), atol=1e-5)
