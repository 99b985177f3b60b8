import numpy as np
import pytest
import torch

from edge3d import ops
from edge3d.ops import native
from support import naive
from support.clouds import HARD_CLOUDS, random_clouds, some_queries


@pytest.mark.parametrize("name", ["one point", "NaN in row 0", "offset by 1000", "lattice of ties"])
def test_weights_are_inverse_squared_distances(everywhere, name):
    cloud, queries = HARD_CLOUDS[name], some_queries(HARD_CLOUDS[name])
    features = np.random.default_rng(0).normal(size=(len(cloud), 37))
    indices, distances = naive.knn(cloud, queries, 3)
    weights = 1 / (distances.astype(float) + 1e-8)
    expected = np.einsum("qn,qnc->qc", weights, features[indices]) / weights.sum(1)[:, None].clip(
        1e-99
    )
    actual = ops.interpolate(cloud[None], features[None], queries[None])
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)


def test_the_gradient_is_the_transposed_blend():
    points, queries = torch.tensor(random_clouds(2, 6)), torch.tensor(random_clouds(2, 9, seed=1))
    blend = ops.interpolate(points, torch.eye(6).expand(2, 6, 6), queries)
    features, upstream = torch.randn(2, 6, 4, requires_grad=True), torch.randn(2, 9, 4)
    ops.interpolate(points, features, queries).backward(upstream)
    torch.testing.assert_close(features.grad, blend.mT @ upstream)


def test_wild_indices_stay_inside_the_features(on_every_kernel):
    features = np.arange(4, dtype=np.float32).reshape(1, 4, 1)
    indices = np.array([[[2**40] * 3, [-1] * 3, [-99] * 3]])
    (blended,) = native.kernel("Interpolate", {}).run_numpy(
        features, indices, np.ones((1, 3, 3), np.float32)
    )
    np.testing.assert_allclose(blended.ravel(), [3, 3, 0], atol=1e-6)
