"""Nodes of lowered models with attributes, shapes and data changed at random, under sanitizers.

Each must be refused with an Error or run within its buffers.
"""

import functools
import math
from unittest import mock

import numpy as np
import pytest

from edge3d import Error
from edge3d.ops import native
from edge3d.ops.edge_conv import kernel_layer
from support import devices, graphs, networks
from support.clouds import random_clouds
from support.live_maps import live_map

NUMBERS = [-(2**31), -1, 0, 1, 2, 3, 5, 31, 32, 33, 64, 1025, 2**31 - 1, 2**40]
REALS = [-1.0, 0.0, 1e-40, 1e-20, 0.5, 1.0, 1e20, 3e38]


@functools.cache
def real_calls():
    """Each kernel call that some lowered networks make, and a small one of every other kind."""
    calls = []

    def recording(name, attributes):
        kernel = real_kernel(name, attributes)

        def run_torch(*tensors):
            calls.append((name, attributes, [x.numpy() for x in tensors]))
            return kernel.run_torch(*tensors)

        return mock.Mock(output_rules=kernel.output_rules, run_torch=run_torch)

    real_kernel = native.kernel
    with mock.patch.object(native, "kernel", recording):
        for seed in (0, 2, 3, 5, 7):
            x = networks.binary_inputs(networks.random_binary_network(seed)[1], 1, seed)
            graphs.run_node_by_node(graphs.lowered_file(networks.exported_random(seed), True), x)

    cloud, rng = random_clouds(2, 70), np.random.default_rng(0)
    edges = [cloud, cloud[:, :9].copy(), rng.integers(70, size=(2, 9, 3))]
    layer = [np.ones((2, 3, 16), np.float32), np.ones(32, np.float32)]
    mlp = {"channels": 3, "widths": [5], "slopes": [1.0, 0.0]}
    int8_layer = [np.ones(32 * 9, np.int32), np.ones(32 * 6, np.float32)]
    boxes = [rng.random((2, 9, width), np.float32) for width in (7, 2)]
    peaks = {"heat_maps": 2, "radius": 1, "k": 5, "floor": 0.0}
    grid = {"corner": [-1.0] * 3, "shape": [9, 7, 33], "cell": 0.2, "slice_height": 0.1}
    rows = {"input_widths": [3], "output_widths": [0], "constants": [2.0]}
    rows |= {"steps": [0, 0, 2, 0, 2, 0, 0, 0, 13, 0, 1, 0, 1, 0, 0, 2]}
    bit_layer = [np.ones(shape, np.int32) for shape in ((1, 2, 32), (1, 32), 1)]
    first_layer = {"most": 3, "turns": 1, "size": 5, "cell": 0.0, "grid_width": 5}
    first_layer |= {"channels": 1, "out_channels": 5, "kernel_shape": [2, 2, 2]}
    head = {"channels": 40, "widths": [5], "gives_values": 0}
    return [
        *calls,
        ("FindPeaks", peaks, [cloud.reshape(2, 3, 7, 10)]),
        ("PointsInBoxes", {"k": 4, "margin": 0.5}, [cloud, *boxes]),
        ("DistinctBoxes", {"k": 4, "margin": 0.0}, [*boxes, rng.random((2, 9), np.float32)]),
        *((name, grid | {"margin": 1}, [cloud]) for name in ("BirdsEye", "BirdsEyeBits")),
        *sparse_calls(rng),
        ("AlignHeading", {"turns": 2}, [cloud]),
        ("DropStrays", {"most": 3}, [cloud]),
        *((name, {"size": 9, "cell": 0.0}, [cloud]) for name in ("Voxelize", "VoxelizeBits")),
        *((name, {"samples": 9}, [cloud]) for name in ("FarthestPointSample", "Downsample")),
        *((name, {"k": 4}, edges[:2]) for name in ("NearestNeighbors", "NearestFeatures")),
        ("Normalize", {}, [cloud]),
        ("SampleObject", {"most": 3, "turns": 1, "samples": 80}, [cloud]),
        ("ConvolveObject", first_layer, [cloud, *bit_layer]),
        ("PackedHead", head, [np.ones((2, 2), np.int32), *bit_layer]),
        ("BallQuery", {"radius": 0.5, "k": 4}, edges[:2]),
        ("Interpolate", {}, [cloud, edges[2], edges[1]]),
        ("BlendRows", {}, [cloud, edges[2], edges[1]]),
        ("StridedSample", {"stride": 4}, [cloud]),
        ("RepeatFirst", {}, [edges[2][..., 0].copy(), edges[1]]),
        ("AttentivePool", {"channels": 3, "slope": 0.0}, [*edges, edges[1], cloud[0, 0], *layer]),
        ("PackEdges", {"channels": 3}, edges),
        ("FusedEdgeConv", {"channels": 3, "widths": [5], "slope": 0.0}, edges + layer),
        ("Int8EdgeConv", mlp, edges + int8_layer),
        ("Int8Mlp", mlp | {"rank": 3, "pools": 1}, [cloud, *int8_layer]),
        ("RowArithmetic", rows, [cloud]),
        ("MaxOverAxis", {"rank": 3, "axis": 1, "keepdims": 0}, [cloud]),
    ]


def sparse_calls(rng):
    live, rows = live_map(rng.random((2, 4, 5)) < 0.5), np.ones((2, 4, 5, 3), np.float32)
    bits, table = (
        rng.integers(8, size=(2, 4, 5, 1), dtype=np.int32),
        np.ones((3, 1, 32), np.float32),
    )
    window = {"kernel_shape": [3, 3], "strides": [1, 1], "dilations": [1, 1], "pads": [1] * 4}
    block = {"channels": 3, "out_channels": 3, "steps": [3, 6, 7], "pad_value": 0}
    block |= {"sparse": 1, "sparse_shortcut": 1, "gives_values": 1}
    weights, empty_bits = np.ones((1, 9, 32), np.int32), np.ones(1, np.int32)
    head = [rows, live, np.ones(5, np.float32), *kernel_layer(np.ones((5, 3)), np.ones(5))]
    return [
        ("LiveCells", window | {"words": 1, "padding_is_live": 1}, [bits]),
        ("LiveCells", window | {"words": 0, "padding_is_live": 0}, [live]),
        (
            "PackedBlock",
            window | block,
            [bits, weights, table, live, rows, live, table[0], empty_bits],
        ),
        ("ScatterCells", {"rank": 2, "channels": 3, "out_channels": 5}, head),
    ]


def mutated(attributes, inputs, rng):
    attributes, inputs, kind = dict(attributes), list(inputs), rng.integers(8)
    which = rng.integers(len(inputs))
    x = inputs[which]
    if kind < 4 and attributes:
        key = rng.choice(list(attributes))
        value = attributes.pop(key)
        if isinstance(value, list):
            value = [*value, 1][: len(value) + rng.choice([-1, 0, 0, 0, 0, 1])] or [1]
            choices = REALS if isinstance(value[0], float) else NUMBERS
            value[rng.integers(len(value))] = rng.choice(choices).item()
        else:
            value = rng.choice(REALS if isinstance(value, float) else NUMBERS).item()
        attributes |= {key: value} if rng.random() < 0.9 else {}
    elif kind < 6:
        inputs[which] = np.frombuffer(rng.bytes(x.nbytes), x.dtype).reshape(x.shape)
    elif kind == 6:
        shape, axis = list(x.shape), rng.integers(x.ndim)
        shape[axis] = max(shape[axis] + rng.choice([-99, -1, 1]), 0)
        inputs[which] = np.resize(x, shape)
    else:
        inputs[which : which + 1] = [[], [x, x], [x[None]], [np.zeros(x.shape, np.int64)]][
            rng.integers(4)
        ]
    return attributes, inputs


@pytest.mark.parametrize(
    "device",
    [
        "sanitized-avx2:small",
        "sanitized-avx512:large",
        "sanitized-cuda:small",
        "sanitized-cuda:large",
    ],
)
def test_no_mutation_escapes_its_buffers(device):
    rng, ran, refused = np.random.default_rng(len(device)), set(), 0
    most_values = 3_000 if "cuda" in device else 1_000_000
    for name, attributes, inputs in real_calls() * (15 if "cuda" in device else 60):
        attributes, inputs = mutated(attributes, inputs, rng)
        try:
            specs = [native.Spec(x.dtype.name, x.shape) for x in inputs]
            if (
                math.prod(native.kernel(name, attributes).infer(specs).outputs[0].shape)
                > most_values
            ):
                continue
        except Error:
            pass  # The sanitized build must refuse it too, and cleanly.
        try:
            with devices.running_on(device):
                native.kernel(name, attributes).run_numpy(*inputs)
            ran.add(name)
        except Error:
            refused += 1
    assert refused > 50 and len(ran) >= 15
