import numpy as np
import pytest
import torch
from torch.nn import functional

from edge3d.ops import native
from support.live_maps import live_map

WINDOWS = [
    ((19, 70), {"kernel_shape": [2, 2], "strides": [2, 2]}),
    ((9, 37), {"kernel_shape": [3, 2], "dilations": [2, 3], "pads": [1, 5, 6, 0]}),
    ((5, 6, 7), {"kernel_shape": [3, 1, 3], "strides": [1, 2, 3], "pads": [1] * 6}),
    ((600,), {"kernel_shape": [1]}),
]


def covered(is_live, padding_is_live, kernel_shape, strides=1, dilations=1, pads=()):
    rank = len(kernel_shape)
    around = np.reshape(pads or [0] * 2 * rank, (2, rank)).T
    padded = np.pad(is_live, [(0, 0), *around], constant_values=padding_is_live)
    pool = getattr(functional, f"max_pool{rank}d")
    return (
        pool(torch.tensor(padded[:, None]).float(), kernel_shape, strides, 0, dilations)[:, 0] > 0
    )


@pytest.mark.parametrize(("size", "window"), WINDOWS)
def test_a_window_that_covers_a_live_cell_is_live(on_every_kernel, size, window):
    rng = np.random.default_rng(0)
    bits = np.where(rng.random((2, *size, 3)) < 0.03, 1 << rng.integers(32, size=(*size, 3)), 0)
    bits[1] = 0
    is_live = bits.any(-1)
    for words, padding_is_live in [(3, 0), (3, 1), (0, 0), (0, 1)]:
        source = bits.astype(np.int32) if words else live_map(is_live)
        kernel = native.kernel(
            "LiveCells", window | {"words": words, "padding_is_live": padding_is_live}
        )
        expected = covered(is_live, padding_is_live, **window).numpy()
        assert 0 < expected[0].mean() < 1
        np.testing.assert_array_equal(kernel.run_numpy(source)[0], live_map(expected))
