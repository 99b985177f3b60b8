import numpy as np
import pytest

from edge3d import ops
from support import naive
from support.clouds import HARD_CLOUDS, some_queries


@pytest.mark.parametrize("name", HARD_CLOUDS)
def test_hard_clouds(everywhere, name):
    clouds = np.stack([HARD_CLOUDS[name], HARD_CLOUDS[name][::-1]])
    queries = np.stack([some_queries(clouds[0])] * 2)
    # On the lattice, a radius of one puts points exactly on the ball.
    for radius, k in [(0.0, 2), (0.2, 8), (1.0, 40)]:
        expected = [naive.ball_query(cloud, queries[0], radius, k) for cloud in clouds]
        np.testing.assert_array_equal(ops.ball_query(clouds, queries, radius, k), expected)
