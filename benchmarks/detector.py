"""The shipped detector from points to boxes, on one thread. It gets a whole KITTI sweep, turned a
little and mirrored in rotation. "Ahead" covers what PointPillars does: 70 m by 80. The peers run
only a 2D network, with random weights, on a ready-made input."""

import dataclasses
from pathlib import Path

import numpy as np
from torch import nn

import peers
import sample_clouds
from edge3d import Engine
from edge3d.backends.base import ShapeRange
from edge3d.compiler.build import make_plan
from edge3d.compiler.lowering import lower_baseline
from edge3d.compiler.model_file import ModelFile
from edge3d.compiler.target import Target
from edge3d.terminal import format_bytes
from edge3d_train.checkpoint import Checkpoint
from harness import Call, calibrated, exported, fastest, in_rotation, medians, plan_of
from point_pillars import PSEUDO_IMAGE, PointPillars2d
from report import Report

NAME = "bevnet-binary-kitti"
AREAS = {"ahead": {"x": (0.0, 70.0), "y": (-40.0, 40.0)}, "all around": {}}


def sweeps() -> list[np.ndarray]:
    (sweep,) = sample_clouds.kitti()
    turned = []
    for angle in np.radians([-9, -3, 3, 9]):
        cos, sin = np.cos(angle), np.sin(angle)
        turned.append(sweep @ np.float32([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]))
    return turned + [x * np.float32([1, -1, 1]) for x in turned]


def exported_for(area: str) -> Path:
    model = Checkpoint.load(NAME).model()
    model.area = dataclasses.replace(model.area, **AREAS[area])
    return exported(model, sweeps()[0][:, ::20].copy(), f"detector {area}")


def float_twin_of(path: Path) -> Engine:
    """The one that `edge3d profile` times."""
    source = ModelFile.open(path)
    lowered = lower_baseline(source.proto, Target("onnxruntime"))
    return Engine.from_plan(make_plan(lowered, source, path.parent, ShapeRange()))


def in_every_runtime(network, x: np.ndarray, name: str) -> dict[str, Call]:
    path = peers.plain_export(calibrated(network, x), [x], name)
    runs = peers.runtimes(path, [x])
    return {f"{name}, {runtime}": lambda run=run: run(x) for runtime, run in runs.items()}


def point_pillars() -> dict[str, Call]:
    rng = np.random.default_rng(0)
    has_pillar = rng.random(PSEUDO_IMAGE[2:]) < 0.03
    return in_every_runtime(
        PointPillars2d(), rng.random(PSEUDO_IMAGE, np.float32) * has_pillar, "PointPillars"
    )


def twin_convolutions() -> dict[str, Call]:
    """The proposal network as the fastest plain one of its shape: only convolutions and ReLUs."""
    model = Checkpoint.load(NAME).model()
    x_cells, y_cells, slices = dataclasses.replace(model.area, **AREAS["ahead"]).size
    layers = []
    for conv in [x for x in model.proposals.modules() if isinstance(x, nn.Conv2d)]:
        sizes = conv.in_channels, conv.out_channels, conv.kernel_size, conv.stride, conv.padding
        layers += [nn.Conv2d(*sizes), nn.ReLU()]
    grid = np.random.default_rng(0).random((1, slices, x_cells, y_cells)) < 0.003
    return in_every_runtime(
        nn.Sequential(*layers[:-1]), grid.astype(np.float32), "twin's convolutions"
    )


def measure_point_counts(report: Report, engine: Engine) -> None:
    """More points are the sweep's own again, each moved by about 5 cm."""
    sweep, rng = sweeps()[0][0], np.random.default_rng(0)

    def resampled(count: int) -> np.ndarray:
        rows = np.linspace(0, len(sweep), count, endpoint=False).astype(int)
        return (sweep[rows] + rng.normal(0, 0.05, (count, 3))).astype(np.float32)[None]

    clouds = {count: resampled(count) for count in (1, 1000, len(sweep), 500_000, 2_000_000)}
    times = medians(
        {str(count): lambda x=x: engine.run({"points": x}) for count, x in clouds.items()}
    )
    usual = times[str(len(sweep))]
    for count in [count for count in clouds if count != len(sweep)]:
        most = usual * max(count / len(sweep), 1)
        report.limit(f"all around, {count:,} points", times[str(count)], most)


def on_sweeps(engine: Engine) -> Call:
    return in_rotation(engine.run, [{"points": x} for x in sweeps()])


def measure(report: Report) -> None:
    paths = {area: exported_for(area) for area in AREAS}
    plans = {area: plan_of(path, int1=True) for area, path in paths.items()}
    engines = {area: Engine(plan) for area, plan in plans.items()}
    calls = {area: on_sweeps(engine) for area, engine in engines.items()}
    calls["float twin"] = on_sweeps(float_twin_of(paths["ahead"]))
    times = medians(calls | point_pillars() | twin_convolutions(), 1.5)

    for name in [name for name in times if name.startswith("PointPillars")]:
        report.compare("ahead", times["ahead"], (name, times[name]), 20)
    for twin in ("float twin", "twin's convolutions"):
        report.compare("ahead", times["ahead"], fastest(times, twin), 10)
    report.limit("all around", times["all around"], 2.5 * times["ahead"])
    report.limit("engine", plans["all around"].stat().st_size, 1e6, format_bytes)
    measure_point_counts(report, engines["all around"])
