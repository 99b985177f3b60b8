import numpy as np

from edge3d.ops import native


def test_it_is_the_weighted_sum_of_each_querys_neighbours(on_every_kernel):
    rng = np.random.default_rng(0)
    features, indices = rng.random((2, 9, 37), np.float32), rng.integers(-9, 9, (2, 5, 4))
    weights = rng.standard_normal(indices.shape, np.float32)
    (actual,) = native.kernel("BlendRows", {}).run_numpy(features, indices, weights)
    neighbours = features[np.arange(2)[:, None, None], indices]
    np.testing.assert_allclose(actual, (neighbours * weights[..., None]).sum(2), atol=1e-6)
