"""Whole commands from a shell, and loading an engine."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import peers
from edge3d import Engine, ops, pretrained
from edge3d_train import models
from harness import SHARED, fastest, medians, real_clouds, scratch_path
from report import Report

_PLAIN_EXPORT = """
import sys, torch
from edge3d_train import models
x, batch = torch.zeros(2, 1, 32, 32, 32), [{0: "batch"}]
model = models.create("voxnet", 10, binary=True).eval()
torch.onnx.export(model, (x,), sys.argv[1], dynamic_shapes=batch)
"""


def command(*words: object):
    return lambda: subprocess.run([*map(str, words)], check=True, capture_output=True)


def seconds_of(*arguments: object) -> float:
    return medians({"it": command(Path(sys.executable).with_name("edge3d"), *arguments)})["it"]


def measure(report: Report) -> None:
    plan, model = scratch_path("engine.plan"), scratch_path("model.onnx")
    report.limit("edge3d --help", seconds_of("--help"), 0.3)
    for name in reversed([x for x in pretrained.names() if x.endswith(("modelnet40", "kitti"))]):
        flags = ["--int1"] * ("binary" in name)
        report.limit(f"edge3d build {name}", seconds_of("build", name, *flags, "-o", plan), 5)

    name = "voxnet-binary-modelnet10"
    report.limit(f"edge3d build {name}", seconds_of("build", name, "--int1", "-o", plan), 5)
    mesh = min((SHARED / "data/samples/ModelNet10/bed/test").iterdir())
    for kind, file in (("a mesh", mesh), ("a sweep", SHARED / "formats/lidar/kitti_000000.bin")):
        report.limit(f"edge3d run, on {kind}", seconds_of("run", plan, file), 1)

    # Ours is torch's exporter, and then rewrites and a check of the file.
    plain = medians({"it": command(sys.executable, "-c", _PLAIN_EXPORT, model)})["it"]
    ours = seconds_of("export", name, "-o", model)
    report.compare(f"edge3d export {name}", ours, ("torch.onnx.export", plain))

    cloud = real_clouds("sydney", 1)[0]
    grid: np.ndarray = ops.voxelize(cloud)
    twin = peers.plain_export(models.create("voxnet", 10), [grid], "twin")
    times = medians(
        {
            "edge3d": lambda: Engine(plan)(cloud),
            "ONNX Runtime": lambda: peers.onnx_runtime(twin)(grid),
            "OpenVINO": lambda: peers.open_vino(twin)(grid),
        }
    )
    report.compare(f"load {name} and run it once", times["edge3d"], fastest(times))
