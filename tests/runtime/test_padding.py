"""Clouds of several sizes, and absent points, in a model that does not ignore padding."""

import numpy as np
import pytest

from edge3d import Error
from support import graphs, networks, planted_faults

CLOUDS = [networks.objects(count, seed=seed)[0] for seed, count in enumerate((50, 9, 50, 200, 9))]


def test_clouds_of_one_size_run_together_and_none_is_padded():
    engine = graphs.engine_of(planted_faults.smooth_model())
    alone = np.concatenate([engine(cloud[None]) for cloud in CLOUDS])
    np.testing.assert_allclose(engine(CLOUDS), alone, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(engine.run({"x": CLOUDS})["y"], alone, rtol=1e-5, atol=1e-6)


def test_a_classifier_is_spared_the_absent_points_that_its_user_passes():
    engine = graphs.engine_of(planted_faults.smooth_model())
    padded = np.concatenate([CLOUDS[0], [[np.nan, 0, 0], [0, np.inf, 0]]])
    np.testing.assert_array_equal(engine(padded[None]), engine(CLOUDS[0][None]))


def test_outputs_for_each_point_cannot_be_joined_or_thinned():
    graph = "g (float[B, N, 3] x) => (float[B, N, 4] y) { y = MatMul (x, w) }"
    engine = graphs.engine_of(graphs.from_text(graph, w=np.ones((3, 4))))
    assert engine([CLOUDS[0], CLOUDS[2]]).shape == (2, 50, 4)
    with pytest.raises(Error, match="one at a time"):
        engine(CLOUDS)
    with pytest.raises(Error, match="cloud 1 has points that are not finite"):
        engine(networks.objects(50, 40))
