import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional

from edge3d import Error
from edge3d.ops import native
from edge3d.ops.binary_conv import in_blocks, kernel_weights, pack_words
from support import graphs, networks


def assert_same_sums(actual, expected):
    """A single flipped bit would move an output by far more than this."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-6 * np.abs(expected).max())


@pytest.mark.parametrize("seed", networks.RANDOM_SEEDS)
def test_kernels_match_the_float64_model(on_every_kernel, seed):
    model, shape = networks.random_binary_network(seed)
    x = networks.binary_inputs(shape, 1 + seed % 3, seed + 100)
    (actual,) = graphs.run_node_by_node(
        graphs.lowered_file(networks.exported_random(seed), True), x
    )
    assert_same_sums(actual, networks.in_float64(model, x))


@pytest.mark.parametrize("seed", networks.RANDOM_SEEDS)
def test_engines_and_stock_onnx_runtime_match_the_float64_model(seed):
    model, shape = networks.random_binary_network(seed)
    proto = onnx.load(networks.exported_random(seed))
    packed, simulated = graphs.engine_of(proto, threads=2, int1=True), graphs.engine_of(proto)
    assert packed.manifest.float_layers == 0
    for batch in (1, 7, 40):
        x = networks.binary_inputs(shape, batch, batch)
        expected = networks.in_float64(model, x)
        for isa in native.supported_isas():
            with native.forced_isa(isa):
                assert_same_sums(packed(x), expected)
        assert_same_sums(simulated(x), expected)
        assert_same_sums(graphs.run_stock(proto, x)[0], expected)
    assert len(np.unique(expected, axis=0)) > 1


def convolve(x, weights, **attributes):
    """Signs [B, C, *space] and [O, C, *kernel] to sums, on the chosen device."""
    out_channels, channels, *kernel = weights.shape
    attributes |= {"channels": channels, "out_channels": out_channels, "kernel_shape": kernel}
    tables = [in_blocks(np.full(out_channels, value, np.float32)) for value in (1, 0)]
    inputs = pack_words(np.moveaxis(x > 0, 1, -1)), kernel_weights(np.moveaxis(weights > 0, 1, -1))
    return native.kernel("PackedConvFloat", attributes).run_numpy(*inputs, *tables)[0]


@pytest.mark.parametrize("pad_value", [-1, 0, 1])
def test_uneven_padding_of_each_value(on_every_kernel, pad_value):
    rng = np.random.default_rng(0)
    x, weights = rng.choice([-1.0, 1.0], (2, 35, 5, 9)), rng.choice([-1.0, 1.0], (3, 35, 3, 2))
    padded = functional.pad(torch.tensor(x), [0, 4, 5, 1], value=pad_value)
    expected = functional.conv2d(padded, torch.tensor(weights), dilation=(1, 2))
    actual = convolve(x, weights, pads=[5, 0, 1, 4], dilations=[1, 2], pad_value=pad_value)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("channels", [2047 * 32, 2048 * 32, 70_000])
def test_a_long_run_of_mismatches_overflows_no_tally(on_every_kernel, channels):
    x = np.ones((1, channels, 3))
    assert convolve(x, -np.ones((2, channels, 1))).tolist() == [[[-channels] * 3] * 2]


def test_a_large_layer_is_cut_into_slabs_that_fit_together(on_every_kernel):
    if on_every_kernel.startswith("sanitized-cuda"):
        pytest.skip("only the CPU kernels cut slabs")
    rng = np.random.default_rng(0)
    x, weights = (
        rng.choice([-1.0, 1.0], (1, 2, 41, 25, 25)),
        rng.choice([-1.0, 1.0], (2, 2, 3, 3, 3)),
    )
    x[:, :, 10:30] = 1
    sums = functional.conv3d(torch.tensor(x), torch.tensor(weights), padding=1)
    np.testing.assert_array_equal(convolve(x, weights, pads=[1] * 6), sums)

    attributes = {"channels": 2, "out_channels": 2, "kernel_shape": [3] * 3, "pads": [1] * 6}
    (bits,) = native.kernel(
        "PackedConv", attributes | {"pool_shape": [3, 1, 2], "pool_strides": [2, 1, 2]}
    ).run_numpy(
        pack_words(np.moveaxis(x > 0, 1, -1)),
        kernel_weights(np.moveaxis(weights > 0, 1, -1)),
        in_blocks(np.full(2, 6, np.int32)),
        np.zeros(1, np.int32),
    )
    pooled = functional.max_pool3d(sums, [3, 1, 2], [2, 1, 2]).numpy()
    np.testing.assert_array_equal(bits, pack_words(np.moveaxis(pooled >= 6, 1, -1)))


def test_wrong_sizes_are_refused():
    with pytest.raises(Error, match="need at least 3"):
        convolve(np.ones((1, 4, 2)), np.ones((1, 4, 3)))
    with pytest.raises(Error, match=r"input must be int32 \[\*, \*, 2\]"):
        convolve(np.ones((1, 4, 5)), np.ones((1, 40, 3)))
    with pytest.raises(Error, match="strides must be between 1"):
        convolve(np.ones((1, 4, 5)), np.ones((1, 4, 3)), strides=[0])
