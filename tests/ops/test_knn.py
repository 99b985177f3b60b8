import numpy as np
import pytest
import torch

from edge3d import Error, ops
from edge3d.io.clouds import pad_clouds
from support import devices, naive
from support.clouds import CROWDED_CLOUDS, HARD_CLOUDS, random_clouds, some_queries


def assert_matches(clouds, queries, k):
    for i, found in enumerate(zip(*ops.knn(clouds, queries, k), strict=True)):
        np.testing.assert_array_equal(
            found[0], (expected := naive.knn(clouds[i], queries[i], k))[0]
        )
        np.testing.assert_array_equal(found[1], expected[1])


@pytest.mark.parametrize("name", HARD_CLOUDS)
def test_hard_clouds(everywhere, name):
    cloud = HARD_CLOUDS[name]
    for k in (1, 20, 33, 200):
        assert_matches(cloud[None], some_queries(cloud, 4 if k == 200 else 12)[None], k)


@pytest.mark.parametrize("name", HARD_CLOUDS)
def test_few_neighbours_of_many_queries(on_every_kernel, name):
    cloud = HARD_CLOUDS[name]
    for k in (1, 2, 3, 4):
        assert_matches(cloud[None], some_queries(cloud, len(cloud) // 3 + 1)[None], k)


@pytest.mark.parametrize("name", CROWDED_CLOUDS)
def test_crowded_clouds(on_every_tree, name):
    cloud = CROWDED_CLOUDS[name]
    queries = np.concatenate([cloud[::4], some_queries(cloud)])
    expected = naive.knn(cloud, queries[::7], 16)
    for k in (1, 3, 16):
        for found, wanted in zip(ops.knn(cloud[None], queries[None], k), expected, strict=True):
            np.testing.assert_array_equal(found[0, ::7], wanted[:, :k])


def test_clouds_in_a_batch_equal_each_alone(everywhere):
    clouds = pad_clouds([*list(HARD_CLOUDS.values())[2:5], np.full((1, 3), np.nan)])
    assert_matches(clouds, clouds, 5)


def test_a_large_cloud(everywhere):
    cloud = np.round(random_clouds(16384), 1)
    assert_matches(cloud[None], some_queries(cloud)[None], 16)


@pytest.mark.parametrize("width", [1, 2, 7, 64])
def test_features_far_from_the_origin(everywhere, width):
    rng = np.random.default_rng(width)
    points = (rng.random((2, 150, width)) + 1000).astype(np.float32)
    points[0, 0, -1], points[1, 70, 0] = np.nan, -np.inf
    indices, distances = ops.knn(points, points[:, 60:75], 40)
    for cloud, found, measured in zip(points, indices, distances, strict=True):
        expected = naive.knn(cloud, cloud[60:75], 40)
        np.testing.assert_allclose(measured, expected[1], atol=1e-5 * width)
        assert (found == expected[0]).mean() > 0.97  # The rest are near ties.


@pytest.mark.parametrize("device", [x for x in devices.HARDWARE if x != "portable"])
def test_five_million_points(device):
    cloud = random_clouds(5_000_000)
    with devices.running_on(device):
        indices, _ = ops.knn(cloud[None], cloud[None, :2000], 8)
    near = np.flatnonzero(np.abs(cloud - cloud[7]).max(1) < 0.3)
    assert indices[0, :, 0].tolist() == list(range(2000))
    assert indices[0, 7].tolist() == near[naive.knn(cloud[near], cloud[7:8], 8)[0][0]].tolist()


def test_refusals():
    clouds = random_clouds(2, 5)
    with pytest.raises(Error, match="differ in their batch size"):
        ops.knn(clouds, clouds[:1], 2)
    with pytest.raises(Error, match="mix NumPy arrays and torch tensors"):
        ops.knn(clouds, torch.tensor(clouds), 2)
