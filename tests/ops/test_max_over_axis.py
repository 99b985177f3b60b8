import numpy as np
import pytest

from edge3d.ops import native


@pytest.mark.parametrize(("axis", "keepdims"), [(1, 0), (2, 1), (3, 0)])
def test_each_axis(on_every_kernel, axis, keepdims):
    x = np.random.default_rng(0).normal(-5, 1, (2, 3, 5, 71)).astype(np.float32)
    (actual,) = native.kernel(
        "MaxOverAxis", {"rank": 4, "axis": axis, "keepdims": keepdims}
    ).run_numpy(x)
    np.testing.assert_array_equal(actual, x.max(axis, keepdims=bool(keepdims)), strict=True)
