import numpy as np
import pytest

from edge3d import Error, ops
from edge3d.io.clouds import pad_clouds
from edge3d.ops import native
from edge3d.ops.binary_conv import pack_words
from edge3d_train import data
from support import naive
from support.clouds import HARD_CLOUDS, random_clouds


@pytest.mark.parametrize(("size", "cell"), [(32, 0), (7, 0), (33, 0.05)])
def test_hard_clouds(everywhere, size, cell):
    grids = ops.voxelize(pad_clouds(list(HARD_CLOUDS.values())), size, cell)
    for grid, (name, cloud) in zip(grids, HARD_CLOUDS.items(), strict=True):
        np.testing.assert_array_equal(grid[0], naive.voxelize(cloud, size, cell), name)


@pytest.mark.parametrize("size", [32, 45, 110])
def test_bits_are_the_packed_grid(on_every_kernel, size):
    clouds = random_clouds(2, 2051)
    (bits,) = native.kernel("VoxelizeBits", {"size": size, "cell": 0.0}).run_numpy(clouds)
    expected = [pack_words(naive.voxelize(cloud, size, 0) > 0) for cloud in clouds]
    np.testing.assert_array_equal(bits, expected)


def test_rounding_never_leaves_the_grid(on_every_kernel):
    cloud = np.array([[[-76.800003, 0, 0], [76.799995, 0, 0]]], np.float32)
    (bits,) = native.kernel("VoxelizeBits", {"size": 480, "cell": 0.32}).run_numpy(cloud)
    assert np.nonzero(bits)[1].tolist() == [0, 479]


def test_points_on_the_faces_are_kept_and_those_beyond_dropped(everywhere):
    cloud = np.array([[[-5.1200003, 0, 0], [5.1199995, 0, 0], [0, 5.2, 0], [0, -5.2, 0]]])
    assert np.argwhere(ops.voxelize(cloud, 32, 0.32)[0, 0]).tolist() == [[0, 16, 16], [31, 16, 16]]


def test_a_cloud_with_no_point_gives_an_empty_grid(everywhere):
    assert not ops.voxelize(np.full((1, 5, 3), np.nan)).any()


def test_modelnet_grids_come_back_from_their_centres(shared):
    path = shared / "data/modelnet10_voxels.npz"
    grids = np.unpackbits(np.load(path)["voxels"][:300], axis=1).reshape(-1, 1, 32, 32, 32)
    again = ops.voxelize(pad_clouds(data.load(path).clouds[:300]))
    assert (again == grids).all(axis=(1, 2, 3, 4)).mean() > 0.95


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((5, 3), {}, r"points\[None\]"),
        ((1, 5, 4), {}, "must have shape"),
        ((1, 0, 3), {}, "from 1 to"),
        ((1, 5, 3), {"size": 2}, "between 3 and 1024"),
        ((1, 5, 3), {"cell": -1}, "cell is out of range"),
    ],
)
def test_refusals(shape, options, message):
    with pytest.raises(Error, match=message):
        ops.voxelize(np.zeros(shape), **options)
