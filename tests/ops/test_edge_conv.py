import numpy as np
import pytest

from edge3d.ops import native
from edge3d.ops.binary_conv import pack_words
from edge3d.ops.edge_conv import kernel_layer
from support.clouds import random_edges


@pytest.mark.parametrize(
    ("channels", "widths", "k", "slope"),
    [
        (300, [], 5, 0.2),
        (64, [64], 20, 0.0),
        (5, [33, 17], 1, 0.0),
        (40, [8, 256, 70], 45, 0.1),
        (70, [160, 96, 64], 50, 0.0),
    ],
)
def test_fused_layers_match_the_written_out_ones(on_every_kernel, channels, widths, k, slope):
    inputs, values = random_edges(channels, k)
    rng = np.random.default_rng(1)
    for width in widths:
        weights, bias = rng.normal(size=(width, values.shape[-1])) / 8, rng.normal(size=width)
        inputs += kernel_layer(weights, bias)
        values = np.maximum(values, slope * values) @ weights.T + bias
    attributes = {"channels": channels, "slope": slope} | ({"widths": widths} if widths else {})
    (actual,) = native.kernel("FusedEdgeConv", attributes).run_numpy(*inputs)
    np.testing.assert_allclose(actual, np.maximum(values, slope * values).max(2), atol=1e-4)
    if k < 20:
        (actual,) = native.kernel("FusedEdgeConv", attributes | {"ends_linear": 1}).run_numpy(
            *inputs
        )
        np.testing.assert_allclose(actual, values.max(2), atol=1e-4)


@pytest.mark.parametrize("channels", [1, 64, 75])
def test_packed_edges_are_the_signs(on_every_kernel, channels):
    inputs, edges = random_edges(channels, 7)
    (bits,) = native.kernel("PackEdges", {"channels": channels}).run_numpy(*inputs)
    np.testing.assert_array_equal(bits, pack_words(edges >= 0))


@pytest.mark.parametrize(
    ("channels", "widths", "k"),
    [(64, [64], 20), (32, [64, 128], 64), (128, [70], 15), (12, [100, 17, 5], 1), (8, [200], 3)],
)
def test_a_gpu_may_round_each_layers_operands_to_float16(on_every_kernel, channels, widths, k):
    def operand(x):
        return x.astype(np.float16 if "cuda" in on_every_kernel else np.float32).astype(np.float32)

    inputs, values = random_edges(channels, k)
    rng = np.random.default_rng(1)
    for width in widths:
        weights, bias = rng.normal(size=(width, values.shape[-1])) / 8, rng.normal(size=width)
        inputs += kernel_layer(weights, bias)
        values = operand(np.maximum(values, values / 4)) @ operand(weights).T + bias
    attributes = {"channels": channels, "slope": 0.25, "widths": widths, "half": 1}
    (actual,) = native.kernel("FusedEdgeConv", attributes).run_numpy(*inputs)
    errors = np.abs(actual - np.maximum(values, values / 4).max(2))
    # A sum in another order can land on the other side of a rounding.
    assert np.median(errors) < 1e-5
    assert errors.max() < 2e-3
