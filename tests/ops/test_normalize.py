import numpy as np

from edge3d import ops
from edge3d.io.clouds import pad_clouds
from support import naive
from support.clouds import HARD_CLOUDS


def test_hard_clouds(everywhere):
    clouds = pad_clouds([x for name, x in HARD_CLOUDS.items() if "flow" not in name])
    np.testing.assert_array_equal(ops.normalize(clouds), [naive.normalize(x) for x in clouds])


def test_size_changes_nothing(everywhere):
    cloud = HARD_CLOUDS["lattice of ties"] - np.float32([3, 1, 0])
    clouds = np.stack([np.ldexp(cloud, n) for n in (0, -145, -100, -70, -41, 59, 64, 100, 126)])
    np.testing.assert_array_equal(ops.normalize(clouds), [naive.normalize(cloud)] * len(clouds))
    grids = ops.voxelize(clouds[[0, 2, 7]], 8)
    np.testing.assert_array_equal(grids[1:], [grids[0]] * 2)


def test_a_cloud_with_no_point_stays_absent(everywhere):
    assert np.isnan(ops.normalize(np.full((1, 5, 3), np.inf))).all()
