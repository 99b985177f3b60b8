"""The kernel against each of its steps in NumPy's float32, which it must equal to the last bit."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch.nn import functional

from edge3d import Error
from edge3d.ops import native
from edge3d.ops.binary_conv import in_blocks, kernel_weights, pack_words
from edge3d.ops.packed_block import StepKind
from support import devices
from support.live_maps import as_rows, live_map, scenes

ARITHMETIC = {
    StepKind.MULTIPLY: np.multiply,
    StepKind.DIVIDE: np.divide,
    StepKind.ADD: np.add,
    StepKind.SLOPE: lambda x, slope: np.where(x < 0, x * slope, x),
    StepKind.AT_LEAST: np.maximum,
    StepKind.AT_MOST: np.minimum,
}
RESIDUAL = ["MULTIPLY", "ADD", "SLOPE", "SHORTCUT", "SIGN"]


@dataclass
class Case:
    size: tuple
    channels: int
    out_channels: int
    window: dict
    steps: list
    sparse: bool = True
    sparse_shortcut: bool = True
    gives_values: bool = True


def square(side, **others):
    return {"kernel_shape": [side] * 2, "pads": [1] * 4} | others


CASES = {
    "residual": Case((7, 9), 64, 64, square(3), RESIDUAL),
    "dense": Case((4, 5), 35, 41, square(3), RESIDUAL, sparse=False, sparse_shortcut=False),
    "stem": Case((10, 14), 32, 33, square(4, strides=[2, 2]), ["ADD", "SIGN"], gives_values=False),
    "every step": Case(
        (5, 8),
        3,
        7,
        {"kernel_shape": [2, 3], "dilations": [1, 2], "pads": [3, 0, 0, 2], "pad_value": 1},
        ["DIVIDE", "SIGN", "AT_MOST", "SHORTCUT", "AT_LEAST", "MULTIPLY"],
        sparse=False,
    ),
    "3D": Case(
        (3, 3, 4),
        5,
        32,
        {"kernel_shape": [2, 2, 2], "pads": [1] * 6, "pad_value": -1},
        RESIDUAL[:-1],
        sparse_shortcut=False,
    ),
    "several chunks": Case((403,), 7, 5, {"kernel_shape": [1]}, RESIDUAL),
}


def sums_of(signs, weights, kernel_shape, strides=1, dilations=1, pads=(), pad_value=0):
    rank = len(kernel_shape)
    around = np.reshape(pads or [0] * 2 * rank, (2, rank)).T
    padded = np.pad(signs, [(0, 0), *around, (0, 0)], constant_values=pad_value)
    x, weights = (torch.tensor(array).movedim(-1, 1) for array in (padded, weights))
    sums = getattr(functional, f"conv{rank}d")(x, weights, None, strides, 0, dilations)
    return sums.movedim(1, -1).float().numpy()


def call_and_outputs(case):
    rng, width = np.random.default_rng(0), case.out_channels
    signs = rng.choice([-1.0, 1.0], (3, *case.size, case.channels))
    weights = rng.choice([-1.0, 1.0], (width, *case.window["kernel_shape"], case.channels))
    x = sums_of(signs, weights, **case.window)
    is_live = scenes(x.shape[1:-1], rng) | (not case.sparse)
    kinds = [StepKind[name] for name in case.steps]
    operands = rng.standard_normal((len(kinds), width), np.float32)

    maps, sign_inputs, outputs = [live_map(is_live)] * case.sparse, [], []
    for kind, operand in zip(kinds, operands, strict=True):
        if kind == StepKind.SHORTCUT:
            term = rng.standard_normal(x.shape, np.float32)
            has_row = (rng.random(is_live.shape) < 0.7) | (not case.sparse_shortcut)
            maps += [as_rows(term, has_row), *[live_map(has_row)] * case.sparse_shortcut]
            x = x + np.where(has_row[..., None], term, operand)
        elif kind == StepKind.SIGN:
            directions, empty = rng.choice(np.float32([-1, 1]), width), rng.random(width) < 0.5
            sign_inputs = [in_blocks(directions), *[pack_words(empty)] * case.sparse]
            outputs = [pack_words(np.where(is_live[..., None], x * directions >= operand, empty))]
        else:
            x = ARITHMETIC[kind](x, operand)

    settings = case.window | {"channels": case.channels, "out_channels": width}
    settings |= {
        name: int(getattr(case, name)) for name in ("sparse", "sparse_shortcut", "gives_values")
    }
    inputs = [
        pack_words(signs > 0),
        kernel_weights(weights > 0),
        in_blocks(operands),
        *maps,
        *sign_inputs,
    ]
    return (
        settings | {"steps": list(map(int, kinds))},
        inputs,
        [as_rows(x, is_live)] * case.gives_values + outputs,
    )


@pytest.mark.parametrize("name", CASES)
def test_live_cells_get_every_step(on_every_kernel, name):
    settings, inputs, outputs = call_and_outputs(CASES[name])
    results = native.kernel("PackedBlock", settings).run_numpy(*inputs)
    for actual, expected in zip(results, outputs, strict=True):
        is_written = ~np.isnan(expected)
        np.testing.assert_array_equal(actual[is_written], expected[is_written])


@pytest.mark.parametrize("share", [0, 0.002, 0.3])
def test_a_sign_of_zero_counts_as_zero(on_every_kernel, share):
    rng, window = np.random.default_rng(0), square(3, strides=[1, 2], pad_value=1)
    signs = rng.choice([-1.0, 1.0], (2, 21, 19, 35)) * (rng.random((2, 21, 19, 35)) >= share)
    weights, directions = (
        rng.choice([-1.0, 1.0], (41, 3, 3, 35)),
        rng.choice(np.float32([-1, 1]), 41),
    )
    settings = {"channels": 35, "out_channels": 41, "takes_zeros": 1, "gives_values": 1}
    settings["steps"] = [int(StepKind.SIGN), int(StepKind.SECOND_SIGN)]
    inputs = [
        pack_words(signs >= 0),
        kernel_weights(weights > 0),
        in_blocks(np.zeros((2, 41), np.float32)),
    ]
    inputs += [in_blocks(directions), pack_words(signs <= 0)]
    kernel = native.kernel("PackedBlock", window | settings)
    if "cuda" in on_every_kernel:
        with pytest.raises(Error, match="lowered for a CPU"):
            kernel.run_numpy(*inputs)
        return
    sums = sums_of(signs, weights, **window)
    expected = [sums, pack_words(sums * directions >= 0), pack_words(sums * directions <= 0)]
    for actual, wanted in zip(kernel.run_numpy(*inputs), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_threads_share_a_large_map():
    settings, inputs, (values, bits) = call_and_outputs(Case((60, 70), 64, 64, square(3), RESIDUAL))
    actual = native.kernel("PackedBlock", settings).run_numpy(*inputs, threads=2)
    np.testing.assert_array_equal(np.where(np.isnan(values), np.nan, actual[0]), values)
    np.testing.assert_array_equal(actual[1], bits)


@pytest.mark.parametrize("device", ["sanitized-avx2:large", "sanitized-cuda:large"])
def test_arbitrary_live_maps_stay_in_the_buffers(device):
    """TensorRT times a plugin on arbitrary data."""
    settings, inputs, outputs = call_and_outputs(CASES["several chunks"])
    rng = np.random.default_rng(0)
    for index in (3, 5):
        inputs[index] = rng.integers(-50, 900, inputs[index].shape, np.int32)
    with devices.running_on(device):
        results = native.kernel("PackedBlock", settings).run_numpy(*inputs)
    assert [x.shape for x in results] == [x.shape for x in outputs]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": [6, 6, 0, 0, 7]}, "at most one shortcut and one sign"),
        ({"steps": [0] * 17}, "from 1 to 16 steps"),
        ({"steps": [0], "gives_values": 0}, "values, bits or both"),
        ({"pads": [0] * 4}, "live must have the batch and the spatial size"),
    ],
)
def test_refusals(change, message):
    settings, inputs, _ = call_and_outputs(CASES["residual"])
    with pytest.raises(Error, match=message):
        native.kernel("PackedBlock", settings | change).run_numpy(*inputs)
