"""The shipped FastPointNN classifiers against the plain export, and against fpsample with the rest
of the network in the best runtime. One thread, ModelNet clouds of 1024 points."""

import fpsample
import numpy as np

import peers
from edge3d import Engine, ops
from edge3d.terminal import format_bytes
from edge3d_train.checkpoint import Checkpoint
from harness import fastest, in_rotation, medians, plan_of, real_clouds
from native_programs import cpp_seconds
from plain_fastpointnn import PlainFastPointNN
from report import Report

FLOAT, BINARY = "fastpointnn-modelnet40", "fastpointnn-binary-modelnet40"


def measure(report: Report) -> None:
    clouds = [ops.normalize(x) for x in real_clouds("modelnet10_points", 16)]
    real = Checkpoint.load(FLOAT).model()
    plans = {name: plan_of(name, int1=name == BINARY) for name in (FLOAT, BINARY)}
    engines = {name: Engine(plan) for name, plan in plans.items()}
    plain = peers.onnx_runtime(
        peers.plain_export(PlainFastPointNN(real.network), clouds[:1], "whole")
    )
    expected = engines[FLOAT](clouds[0])
    np.testing.assert_allclose(plain(clouds[0]), expected, atol=0.05 * np.abs(expected).max())

    def sample(cloud: np.ndarray) -> np.ndarray:
        return fpsample.bucket_fps_kdline_sampling(cloud[0], 512, h=4).astype(np.int64)[None]

    calls = {name: in_rotation(engine, clouds) for name, engine in engines.items()}
    calls["plain export, ONNX Runtime"] = in_rotation(plain, clouds)
    for form, per_point in (("paper's form", False), ("per-point form", True)):
        path = peers.plain_export(
            PlainFastPointNN(real.network, per_point), [clouds[0], sample(clouds[0])], form
        )
        for name, run in peers.float_runtimes(path, with_bf16=False).items():
            calls[f"{form}, fpsample and {name}"] = in_rotation(
                lambda x, run=run: run(x, sample(x)), clouds
            )
    times = medians(calls)

    for name, plain_target in ((FLOAT, 5), (BINARY, 25)):
        report.compare(name, times[name], fastest(times, "plain"), plain_target)
        report.compare(name, times[name], fastest(times, "paper", "per-point"))
        if seconds := cpp_seconds(plans[name], clouds):
            report.compare(f"{name}, from C++", seconds, fastest(times, "paper", "per-point"))
    report.limit(f"{BINARY}, file", plans[BINARY].stat().st_size, 400e3, format_bytes)
