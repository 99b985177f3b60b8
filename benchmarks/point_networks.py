"""The shipped FastPointNN classifiers against the plain export, and against fpsample with the rest
of the network in the best runtime. One thread, ModelNet clouds of 1024 points."""

from pathlib import Path

import fpsample
import numpy as np

import edge3d
import peers
from edge3d import Engine, ops
from edge3d.terminal import format_bytes
from edge3d_train import data
from edge3d_train.checkpoint import Checkpoint
from harness import SHARED, fastest, in_rotation, medians, plan_of, real_clouds, scratch_path
from native_programs import cpp_seconds
from plain_fastpointnn import PlainFastPointNN
from report import Report

FLOAT, BINARY = "fastpointnn-modelnet40", "fastpointnn-binary-modelnet40"
INT8 = f"{FLOAT} --int8"


def int8_plan(report: Report, float_plan: Path) -> Path:
    """Calibrated on training clouds, and scored on the test clouds."""
    shapes = data.load(SHARED / "data/modelnet40_points.npz")
    training, test = (np.flatnonzero(shapes.splits == name) for name in ("train", "test"))
    chosen = np.random.default_rng(0).choice(training, 64, replace=False)
    np.save(inputs := scratch_path("training.npy"), [shapes.clouds[row] for row in chosen])
    plan = scratch_path("int8.plan")
    edge3d.build(FLOAT, plan, int8=True, inputs=inputs, backend="onnxruntime")

    def accuracy(engine: Engine) -> float:
        answers = [engine(shapes.clouds[row][None]).argmax() for row in test]
        return 100 * float(np.mean(answers == shapes.labels[test]))

    before, after = (accuracy(Engine(x)) for x in (float_plan, plan))
    report.limit(f"{INT8}, points lost from {before:.2f}%", before - after, 0.5, "{:.2f}".format)
    share = plan.stat().st_size / float_plan.stat().st_size
    report.limit(f"{INT8}, file", share, 0.3, "{:.1%}".format)
    return plan


def measure(report: Report) -> None:
    raw, (real, _) = real_clouds("modelnet10_points", 16), Checkpoint.load(FLOAT).classifier()
    # The peers are spared the preprocessing, which the engines do.
    clouds = [ops.normalize(ops.align_heading(x)) for x in raw]
    plans = {name: plan_of(name, int1=name == BINARY) for name in (FLOAT, BINARY)}
    plans[INT8] = int8_plan(report, plans[FLOAT])
    engines = {name: Engine(plan) for name, plan in plans.items()}
    plain = peers.onnx_runtime(
        peers.plain_export(PlainFastPointNN(real.network), clouds[:1], "whole")
    )
    expected = engines[FLOAT](raw[0]) * real.temperature
    np.testing.assert_allclose(plain(clouds[0]), expected, atol=0.05 * np.abs(expected).max())

    def sample(cloud: np.ndarray) -> np.ndarray:
        return fpsample.bucket_fps_kdline_sampling(cloud[0], 512, h=4).astype(np.int64)[None]

    calls = {name: in_rotation(engine, raw) for name, engine in engines.items()}
    calls["plain export, ONNX Runtime"] = in_rotation(plain, clouds)
    for form, per_point in (("paper's form", False), ("per-point form", True)):
        path = peers.plain_export(
            PlainFastPointNN(real.network, per_point), [clouds[0], sample(clouds[0])], form
        )
        inputs = [(x, sample(x)) for x in clouds]
        for name, run in peers.runtimes(path, inputs).items():
            calls[f"{form}, fpsample and {name}"] = in_rotation(
                lambda x, run=run: run(x, sample(x)), clouds
            )
    times = medians(calls)

    for name, plain_target in ((FLOAT, 5), (BINARY, 25)):
        report.compare(name, times[name], fastest(times, "plain"), plain_target)
        rivals = {x: time for x, time in times.items() if name == BINARY or x.endswith("fp32")}
        report.compare(name, times[name], fastest(rivals, "paper", "per-point"))
        if seconds := cpp_seconds(plans[name], raw):
            report.compare(f"{name}, from C++", seconds, fastest(rivals, "paper", "per-point"))
    report.compare(
        INT8, times[INT8], ("its float engine", times[FLOAT]), 2 if peers.has_vnni() else 1.3
    )
    report.compare(INT8, times[INT8], fastest(times, "paper", "per-point"), 3)
    report.limit(f"{BINARY}, file", plans[BINARY].stat().st_size, 400e3, format_bytes)
