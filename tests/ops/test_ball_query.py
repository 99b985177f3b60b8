import numpy as np
import pytest

from edge3d import ops
from support import naive
from support.clouds import CROWDED_CLOUDS, HARD_CLOUDS, some_queries


@pytest.mark.parametrize("name", HARD_CLOUDS)
def test_hard_clouds(everywhere, name):
    clouds = np.stack([HARD_CLOUDS[name], HARD_CLOUDS[name][::-1]])
    queries = np.stack([some_queries(clouds[0])] * 2)
    # On the lattice, a radius of one puts points exactly on the ball.
    for radius, k in [(0.0, 2), (0.2, 8), (1.0, 40)]:
        expected = [naive.ball_query(cloud, queries[0], radius, k) for cloud in clouds]
        np.testing.assert_array_equal(ops.ball_query(clouds, queries, radius, k), expected)


@pytest.mark.parametrize("name", CROWDED_CLOUDS)
def test_crowded_clouds(on_every_tree, name):
    """Dense queries share their searches, and sparse ones do not."""
    cloud = CROWDED_CLOUDS[name]
    queries = np.concatenate([cloud[::4], some_queries(cloud)])
    for radius in (0.2, 1.0):
        expected = naive.ball_query(cloud, queries[::7], radius, 8)
        dense, sparse = (
            ops.ball_query(cloud[None], x[None], radius, 8)[0] for x in (queries, queries[::7])
        )
        np.testing.assert_array_equal([dense[::7], sparse], [expected] * 2)
