import numpy as np
import pytest
import torch

from edge3d import Error, ops
from edge3d.io.clouds import pad_clouds
from edge3d.ops import native
from support import devices, naive
from support.clouds import CROWDED_CLOUDS, HARD_CLOUDS, random_clouds


@pytest.mark.parametrize("name", HARD_CLOUDS)
def test_hard_clouds(everywhere, name):
    cloud = HARD_CLOUDS[name]
    expected = naive.fps(cloud, 70)
    indices, sampled, distinct = (x[0] for x in ops.sample(cloud[None], 70))
    np.testing.assert_array_equal(indices, expected)
    np.testing.assert_array_equal(sampled, cloud[expected])
    taken = len(set(expected))
    np.testing.assert_array_equal(distinct[:taken], sampled[:taken])
    assert np.isnan(distinct[taken:]).all()


def test_three_points_and_eight_samples(everywhere):
    cloud = np.array([[[0, 0, 0], [1, 0, 0], [3, 0, 0]]])
    assert ops.fps(cloud, 8).tolist() == [[0, 2, 1, 0, 2, 1, 0, 2]]


def test_clouds_in_a_batch_equal_each_alone(everywhere):
    clouds = [HARD_CLOUDS[name] for name in ("flat", "3 points", "lattice of ties")]
    batch = pad_clouds([*clouds, np.full((1, 3), np.nan)])
    np.testing.assert_array_equal(ops.fps(batch, 9), [*(naive.fps(x, 9) for x in clouds), [0] * 9])


@pytest.mark.parametrize("count", [2049, 16384])
def test_large_clouds(everywhere, count):
    cloud = np.round(random_clouds(count), 1)  # With many ties.
    samples = 100 if everywhere.startswith("sanitized-cuda") else 300
    np.testing.assert_array_equal(ops.fps(cloud[None], samples)[0], naive.fps(cloud, samples))


@pytest.mark.parametrize("samples", [20, 400])
def test_downsample_keeps_the_points_in_their_order(everywhere, samples):
    clouds = pad_clouds([HARD_CLOUDS[name] for name in ("absent points throughout", "13 points")])
    for cloud, kept in zip(clouds, ops.downsample(clouds, samples), strict=True):
        rows = np.unique(naive.fps(cloud, samples))
        np.testing.assert_array_equal(kept[: len(rows)], cloud[rows])
        assert np.isnan(kept[len(rows) :]).all()


@pytest.mark.parametrize("device", [x for x in devices.HARDWARE if x != "portable"])
def test_five_million_points(device):
    cloud = random_clouds(5_000_000)
    with devices.running_on(device):
        np.testing.assert_array_equal(ops.fps(cloud[None], 300)[0, :6], naive.fps(cloud, 6))


def test_tensors_give_tensors_and_compile():
    clouds = random_clouds(2, 50)
    compiled = torch.compile(lambda x: ops.fps(x * 2, 5) + 1, backend="aot_eager", fullgraph=True)
    assert compiled(torch.tensor(clouds)).tolist() == (ops.fps(clouds, 5) + 1).tolist()
    torch.library.opcheck(
        torch.ops.edge3d.farthestpointsample.default, (torch.tensor(clouds),), {"samples": 5}
    )


@pytest.mark.parametrize("samples", [0, -1, 2.5])
def test_samples_must_be_a_count(samples):
    with pytest.raises(Error, match="positive whole number"):
        ops.fps(random_clouds(1, 5), samples)


@pytest.mark.parametrize("name", CROWDED_CLOUDS)
def test_crowded_clouds(on_every_tree, name):
    cloud = CROWDED_CLOUDS[name][::4]
    np.testing.assert_array_equal(ops.fps(cloud[None], 300)[0], naive.fps(cloud, 300))


def test_one_in_a_stride_is_as_many_as_the_cloud_gives(everywhere):
    cloud = random_clouds(2, 43)
    indices, *_ = native.kernel("StridedSample", {"stride": 4}).run_numpy(cloud)
    np.testing.assert_array_equal(indices, [naive.fps(x, 10) for x in cloud])


def test_the_first_sample_repeats_once_no_distinct_point_is_left(everywhere):
    clouds = np.array([[9, 9, 0, 9, 4, 0], [0, 1, 2, 3, 4, 5], [7] * 6])[..., None] * [1, 0, 1]
    expected = [[0, 2, 4, 0, 0], [0, 5, 2, 1, 3], [0] * 5]
    assert ops.fps_repeating_first(clouds, 5).tolist() == expected
    assert ops.fps_repeating_first(clouds[1:2, :2], 3).tolist() == [[0, 1, 0]]
