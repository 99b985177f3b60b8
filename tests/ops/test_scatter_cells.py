import numpy as np
import pytest

from edge3d import Error
from edge3d.ops import native
from edge3d.ops.edge_conv import kernel_layer
from support.live_maps import as_rows, live_map, scenes


@pytest.mark.parametrize(("size", "out_channels"), [((11, 19), 0), ((11, 19), 11), ((2, 3, 5), 35)])
def test_rows_go_to_their_cells(on_every_kernel, size, out_channels):
    rng = np.random.default_rng(0)
    is_live = scenes(size, rng)
    # Small whole numbers, whose products sum to the same in any order.
    values = expected = rng.integers(-9, 9, (3, *size, 21)).astype(np.float32)
    settings, layer = {"rank": len(size), "channels": 21}, []
    if out_channels:
        weights, bias = rng.integers(-9, 9, (out_channels, 21)), rng.integers(9, size=out_channels)
        expected, layer = values @ weights.T + bias, kernel_layer(weights, bias)
        settings["out_channels"] = out_channels
    empty = rng.random(expected.shape[-1], np.float32)
    inputs = as_rows(values, is_live), live_map(is_live), empty, *layer
    (actual,) = native.kernel("ScatterCells", settings).run_numpy(*inputs)
    expected = np.where(is_live[..., None], expected, empty)
    np.testing.assert_array_equal(np.moveaxis(actual, 1, -1), expected)


def test_the_map_of_other_rows_is_refused():
    rows, live = np.zeros((1, 4, 2), np.float32), live_map(np.ones((1, 5), bool))
    with pytest.raises(Error, match="live must have the batch and the spatial size"):
        native.kernel("ScatterCells", {"rank": 1, "channels": 2}).run_numpy(rows, live, rows[0, 0])
