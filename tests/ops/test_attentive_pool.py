import numpy as np
import pytest
from scipy.special import softmax

from edge3d.ops import native
from edge3d.ops.edge_conv import kernel_layer
from support.clouds import random_edges


@pytest.mark.parametrize(("channels", "k", "slope"), [(8, 16, 0.0), (70, 7, 0.0), (19, 48, 0.2)])
def test_it_matches_the_written_out_softmax(on_every_kernel, channels, k, slope):
    (inputs, edges), rng = random_edges(channels, k, centres=5), np.random.default_rng(1)
    lengths, along = rng.random(edges.shape[:3], np.float32), rng.random(channels, np.float32)
    # The last channels' scores are so far apart that their exponentials underflow.
    weights = rng.normal(size=(channels, channels)) * np.geomspace(0.1, 30, channels)[:, None]
    values = edges + lengths[..., None] * along
    values = np.maximum(values, slope * values)
    kernel = native.kernel("AttentivePool", {"channels": channels, "slope": slope})
    (actual,) = kernel.run_numpy(
        *inputs, lengths, along, *kernel_layer(weights, np.zeros(channels))
    )
    expected = (softmax(values @ weights.T, 2) * values).sum(2)
    np.testing.assert_allclose(actual, expected, atol=2e-4)
    np.testing.assert_allclose(actual[..., 0], expected[..., 0], atol=3e-6)
