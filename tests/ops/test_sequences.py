"""Operators that merge others, against those run one by one."""

import numpy as np
import pytest

from edge3d import Error
from edge3d.io.clouds import pad_clouds
from edge3d.ops import native
from edge3d.ops.binary_conv import in_blocks, kernel_weights, pack_words
from support.clouds import random_clouds

POSES = [{}, {"most": 3}, {"turns": 1}, {"most": 16, "turns": 2}]


def run(name, settings, *inputs):
    return native.kernel(name, settings).run_numpy(*inputs)[0]


def in_turn(stages, x):
    """On the CPU, whichever device the test has chosen."""
    for name, settings, *constants in stages:
        (x,) = native.Kernel(name, native.format_attributes(settings)).run_numpy(x, *constants)
    return x


def posed(pose):
    """As many clouds as the shim's chip takes in one launch, and the stages that pose them."""
    cloud = random_clouds(600) * np.float32([3, 1, 1])
    cloud[5], cloud[77] = 90, np.nan
    clouds = pad_clouds([cloud, cloud[:40, ::-1]])[: 2 // pose.get("turns", 1)]
    names = {"most": "DropStrays", "turns": "AlignHeading"}
    return clouds, [(names[key], {key: value}) for key, value in pose.items()]


def binary_layer(rng, width, *window):
    """Weights, thresholds and flips."""
    return [
        kernel_weights(rng.random((width, *window)) < 0.5),
        in_blocks(rng.integers(-6, 7, width, np.int32)),
        pack_words(rng.random(width) < 0.5),
    ]


@pytest.mark.parametrize("samples", [12, 600])
@pytest.mark.parametrize("pose", POSES)
def test_sampled_objects(on_every_kernel, pose, samples):
    clouds, stages = posed(pose)
    stages += [("Normalize", {}), ("Downsample", {"samples": samples})]
    actual = run("SampleObject", pose | {"samples": samples}, clouds)
    np.testing.assert_array_equal(actual, in_turn(stages, clouds))


@pytest.mark.parametrize(
    ("pose", "size", "kernel", "stride"),
    [(POSES[0], 36, [2, 3, 5], 6), (POSES[1], 10, [9, 2, 2], 1), (POSES[3], 16, [5, 5, 5], 2)],
)
def test_convolved_objects(on_every_kernel, pose, size, kernel, stride):
    clouds, stages = posed(pose)
    layer = binary_layer(np.random.default_rng(0), 40, kernel[0], kernel[1] * kernel[2])
    grid = {"size": size, "cell": 0.0}
    conv = {"channels": 1, "out_channels": 40, "kernel_shape": kernel, "strides": [stride] * 3}
    conv["grid_width"] = size
    stages += [("VoxelizeBits", grid), ("PackedConv", conv, *layer)]
    actual = run("ConvolveObject", pose | grid | conv, clouds, *layer)
    np.testing.assert_array_equal(actual, in_turn(stages, clouds))


@pytest.mark.parametrize(("widths", "gives_values"), [([70, 33, 5], 1), ([64, 40], 0)])
def test_heads(on_every_kernel, widths, gives_values):
    rng = np.random.default_rng(0)
    x, window = pack_words(rng.random((2, 19, 35)) < 0.5), (19, 35)
    first = settings = {"channels": 35, "flatten": [19]}
    stages = []
    for width in widths:
        layer = binary_layer(rng, width, *window)
        stages.append(["PackedLinear", settings | {"out_channels": width, "row_axes": 1}, *layer])
        settings, window = {"channels": width}, (1, width)
    if gives_values:
        stages[-1][0] = "PackedLinearFloat"
        stages[-1][3:] = in_blocks(rng.random((2, widths[-1]), np.float32))
    constants = [array for stage in stages for array in stage[2:]]
    actual = run(
        "PackedHead", first | {"widths": widths, "gives_values": gives_values}, x, *constants
    )
    np.testing.assert_array_equal(actual, in_turn(stages, x))


def test_each_stage_checks_its_own_settings():
    with pytest.raises(Error, match="turns must be 1, 2 or 4"):
        native.kernel("SampleObject", {"turns": 3, "samples": 4})
