import numpy as np

from edge3d import ops
from edge3d.io.clouds import pad_clouds
from support import naive
from support.clouds import HARD_CLOUDS


def test_hard_clouds(everywhere):
    clouds = pad_clouds(list(HARD_CLOUDS.values()))
    np.testing.assert_array_equal(ops.normalize(clouds), [naive.normalize(x) for x in clouds])


def test_a_cloud_with_no_point_stays_absent(everywhere):
    assert np.isnan(ops.normalize(np.full((1, 5, 3), np.inf))).all()
