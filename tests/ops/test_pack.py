import numpy as np
import pytest

from edge3d.ops import native
from edge3d.ops.binary_conv import pack_words


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3, 1), 1), ((2, 65), 1), ((2, 33, 5, 7), 1), ((2, 9, 31), 2), ((1, 64, 16), 1)],
)
def test_thresholds_along_an_axis(on_every_kernel, shape, axis):
    rng = np.random.default_rng(0)
    x = rng.choice(np.array([-2, -1, -0.0, 0, 1, 2, np.nan, np.inf, -np.inf], np.float32), shape)
    directions = rng.choice(np.array([-1, 1], np.float32), shape[axis])
    levels = rng.choice(np.array([-np.inf, -1, 0, 1, np.inf], np.float32), shape[axis])
    kernel = native.kernel("PackBits", {"channels": shape[axis], "rank": len(shape), "axis": axis})
    (bits,) = kernel.run_numpy(x, directions, levels)
    np.testing.assert_array_equal(bits, pack_words(np.moveaxis(x, axis, -1) * directions >= levels))
