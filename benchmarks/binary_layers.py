"""Pairs of binary layers of other shapes than the shipped networks', on dense random input and one
thread, against the same layers in float and int8. The engines take and give floats."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

import peers
from edge3d import nn as binary
from edge3d.ops import native
from harness import calibrated, engine_of, exported, fastest, medians
from native_programs import limits
from report import Report

# Input shape, the channels after each layer, and a convolution's arguments.
CASES: dict[str, tuple[Sequence[int], Sequence[int], dict[str, Any]]] = {
    "3D, 37 to 51 to 19 channels, 20³": ((1, 37, 20, 20, 20), (51, 19), {"padding": 1}),
    "3D, a 64³ grid to 24 to 48 channels": ((1, 1, 64, 64, 64), (24, 48), {"stride": 2}),
    "3D, 128 channels, 6³": ((1, 128, 6, 6, 6), (128, 128), {"padding": 1}),
    "2D, 256 channels, 28²": ((1, 256, 28, 28), (256, 256), {"padding": 1}),
    "2D, 48 channels, 200 x 176, dilated": ((1, 48, 200, 176), (48, 48), {"dilation": 2}),
    "1D, 13 channels, 5000 long": ((1, 13, 5000), (13, 13), {}),
    "linear, 3001 to 777 to 10": ((1, 3001), (777, 10), {}),
    "linear, the same at batch 256": ((256, 3001), (777, 10), {}),
}


def pair(case: str, is_binary: bool) -> nn.Sequential:
    shape, (hidden, last), options = CASES[case]
    rank = len(shape) - 2
    kind, kernel = (f"Conv{rank}d", [3]) if rank else ("Linear", [])
    layer = getattr(binary, f"Binary{kind}") if is_binary else getattr(nn, kind)
    return nn.Sequential(
        layer(shape[1], hidden, *kernel, **options),
        getattr(nn, f"BatchNorm{rank or 1}d")(hidden),
        nn.Identity() if is_binary else nn.ReLU(),
        layer(hidden, last, *kernel, **options),
    )


def products_in(model: nn.Sequential, x: np.ndarray) -> tuple[nn.Sequential, int]:
    """The model, calibrated, and its multiplications for this input."""
    counts = []

    def count(layer: Any, _: Any, output: Any) -> None:
        counts.append(output.numel() * layer.weight[0].numel())

    with model[0].register_forward_hook(count), model[-1].register_forward_hook(count):
        calibrated(model, np.concatenate([x, np.roll(x, 1)]))
    return model, sum(counts) // 2


def measure_pair(report: Report, case: str) -> None:
    x = np.random.default_rng(0).standard_normal(CASES[case][0], np.float32)
    model, products = products_in(pair(case, is_binary=True), x)
    engine = engine_of(exported(model, x, "pair"), int1=True)
    path = peers.plain_export(pair(case, is_binary=False), [x], "pair")
    runs = peers.runtimes(path, [x])
    calls = {name: lambda run=run: run(x) for name, run in (runs | {"edge3d": engine}).items()}
    times = medians(calls)
    report.compare(case, times["edge3d"], fastest(times), floor=products / limits().bit_products)


def measure_main_loop(report: Report) -> None:
    """From bits to bits, where no window repeats."""
    side, channels = 14, 64
    rng, blocks = np.random.default_rng(0), channels // 32
    shapes = [(1, side, side, side, blocks), (blocks, 27 * blocks, 32), (blocks, 32), (blocks,)]
    inputs = [rng.integers(-(2**31), 2**31, shape, np.int32) for shape in shapes]
    sizes = {"channels": channels, "out_channels": channels, "kernel_shape": [3] * 3}
    kernel = native.kernel("PackedConv", sizes)
    products = math.prod([side - 2, 3] * 3) * channels**2
    for isa in native.supported_isas():
        with native.forced_isa(isa):
            seconds = medians({isa: lambda: kernel.run_numpy(*inputs)})[isa]
            floor = products / limits().bit_products
        report.efficiency(f"the main loop: 3D, 64 channels, 14³, {isa}", seconds, floor, 0.6)


def measure(report: Report) -> None:
    measure_main_loop(report)
    for case in CASES:
        measure_pair(report, case)
