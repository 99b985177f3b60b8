import numpy as np
import pytest

from edge3d.ops import native
from edge3d.ops.int8_mlp import BUDGET, Stage, budget_groups, kernel_parameters
from support.clouds import random_edges


def weights_at_the_budget(rng, width, channels):
    """A third of the outputs spend it all on one sign, which is the most that 16 bits hold."""
    weights = rng.normal(size=(width, channels))
    weights[::3] = np.abs(weights[::3]) * rng.choice([-1, 1], (len(weights[::3]), 1))
    groups = budget_groups(channels)
    for group in np.unique(groups):
        part = weights[:, groups == group]
        most = np.maximum(part.clip(0).sum(1), -part.clip(None, 0).sum(1))[:, None]
        weights[:, groups == group] = part / most * BUDGET
    return weights.clip(-127, 127).astype(np.int8)


def random_layers(values, widths, slopes):
    """The parameters, and what they give for each row of `values`."""
    rng, weights, stages = np.random.default_rng(1), [], []
    for width, slope in zip([None, *widths], slopes, strict=True):
        if width:
            levels = np.rint(np.nan_to_num(values).clip(0, 255)).astype(np.int64)
            weights.append(weights_at_the_budget(rng, width, values.shape[-1]))
            values = (levels @ weights[-1].T).astype(np.float32)
        spread = np.median(np.abs(np.nan_to_num(values)))
        scale, bias, zero = rng.uniform(0, 100, (3, values.shape[-1])).astype(np.float32)
        stages.append(Stage(scale / spread, bias - 50, zero))
        values = values * stages[-1].scale + (stages[-1].bias if width else 0)
        values = np.maximum(values, np.float32(slope) * values) if slope else values.clip(0)
        values += zero if slope and len(stages) < len(slopes) else 0
    return kernel_parameters(weights, stages), values


@pytest.mark.parametrize(
    ("shape", "widths", "slopes", "pools"),
    [
        ((1, 2048), [33], [1, 1], 0),
        ((2, 27, 19), [64, 5, 70, 40], [1, 0, 0.2, 1, 0], 0),
        ((2, 50, 32), [530], [0, 0.1], 1),
        ((1, 5, 3, 64), [512, 16], [0, 0, 1], 1),
    ],
)
def test_rows_give_the_very_bits_of_integer_arithmetic(
    on_every_kernel, shape, widths, slopes, pools
):
    rows = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    rows.reshape(-1, shape[-1])[1:2] = 1e6  # Every byte is 255.
    rows.flat[:4] = np.nan, np.inf, -1e30, 1e30
    parameters, expected = random_layers(rows, widths, slopes)
    settings = {"channels": shape[-1], "widths": widths, "slopes": [*map(float, slopes)]}
    kernel = native.kernel("Int8Mlp", settings | {"rank": len(shape), "pools": pools})
    (actual,) = kernel.run_numpy(rows, *parameters)
    np.testing.assert_array_equal(actual, expected.max(-2) if pools else expected)


@pytest.mark.parametrize(
    ("channels", "widths", "slopes", "k"),
    [(64, [64], [0.0, 0.0], 20), (21, [40, 17], [0.2, 0.2, 1.0], 53), (32, [8], [0.0, 1.0], 1)],
)
def test_edges_give_the_very_bits_of_integer_arithmetic(
    on_every_kernel, channels, widths, slopes, k
):
    inputs, edges = random_edges(channels, k, centres=4)
    parameters, expected = random_layers(edges, widths, slopes)
    kernel = native.kernel(
        "Int8EdgeConv", {"channels": channels, "widths": widths, "slopes": slopes}
    )
    np.testing.assert_array_equal(kernel.run_numpy(*inputs, *parameters)[0], expected.max(2))
