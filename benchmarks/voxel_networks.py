"""The shipped voxel networks against their float twins, on one thread. The twins get ready-made
grids. The engines get the grids' cell centres, or Sydney's points, and voxelise them inside the
timed call."""

import numpy as np
import torch

import peers
from edge3d import Engine, ops, pretrained
from edge3d.io.clouds import pad_clouds
from edge3d.ops import native
from edge3d.terminal import format_bytes, format_seconds
from edge3d_train import models
from edge3d_train.checkpoint import Checkpoint
from harness import (
    calibrated,
    engine_of,
    exported,
    fastest,
    in_rotation,
    medians,
    plan_of,
    real_clouds,
)
from native_programs import cpp_seconds
from report import Report, note

PACKS = {"modelnet10": "modelnet10_voxels", "modelnet40": "modelnet40_voxels", "sydney": "sydney"}


class Contest:
    def __init__(self, name: str) -> None:
        self.name, self.model = name, Checkpoint.load(name).model()
        self.plan = plan_of(name, int1=True)
        self.engine = Engine(self.plan)
        self.clouds = real_clouds(PACKS[name.rpartition("-")[2]], 256)
        self.grids = [ops.voxelize(x, cell=self.model.settings.cell or 0) for x in self.clouds]
        twin = models.create(self.model.settings.network, len(self.engine.labels))
        self.twin = calibrated(twin, np.concatenate(self.grids[:32]))
        self.peers = self.peers_on(self.grids)

    def peers_on(self, grids: list[np.ndarray]) -> dict:
        path = peers.plain_export(self.twin, grids[:1], self.name)
        runtimes = peers.runtimes(path, grids[:9])
        return {name: in_rotation(run, grids) for name, run in runtimes.items()}

    def measure_headline(self, report: Report) -> None:
        times = medians(self.peers | {"edge3d": in_rotation(self.engine, self.clouds)})
        targets = (50, 20, 15) if native.active_isa() == "avx512" else (28, 18, 14)
        for prefixes, target in zip(
            (["ONNX"], ["ONNX", "OpenVINO"], ["int8"]), targets, strict=True
        ):
            report.compare(self.name, times["edge3d"], fastest(times, *prefixes), target)

    def show_profile(self) -> None:
        """Each cloud is repeated here, so these add up to a little less than a call."""
        runs = [self.engine.runner.layer_times({"points": x}) for x in self.clouds[:32]]
        for steps in zip(*runs, strict=True):
            seconds = np.median([step.seconds for step in steps])
            note(f"{self.name}, {steps[0].kind}", "", format_seconds(seconds))

    def measure_other_uses(self, report: Report) -> None:
        noise = np.random.default_rng(0).random((16, *self.grids[0].shape)) < 0.5
        grid_engine = engine_of(exported(self.model.network, self.grids[0], "grid"), int1=True)
        uses = {
            "from torch": in_rotation(self.engine, [*map(torch.from_numpy, self.clouds)]),
            "from float64": in_rotation(self.engine, [x.astype(float) for x in self.clouds]),
            "dense random grids": in_rotation(grid_engine, list(noise.astype(np.float32))),
        }
        times = medians(self.peers | {f"edge3d {use}": call for use, call in uses.items()})
        for use in uses:
            report.compare(f"{self.name}, {use}", times[f"edge3d {use}"], fastest(times))
        seconds = cpp_seconds(self.plan, self.clouds)
        report.compare(f"{self.name}, from C++", seconds, fastest(times))
        for isa in native.supported_isas()[:-1]:
            with native.forced_isa(isa):
                ours = medians({isa: in_rotation(self.engine, self.clouds)})[isa]
            # The peers still have the best instruction set.
            report.compare(f"{self.name}, {isa}", ours, fastest(times, "ONNX"))

        float_bytes = 4 * sum(p.numel() for p in self.twin.parameters() if p.ndim > 1)
        weights = self.engine.manifest.weight_bytes
        case = f"{self.name}, weights"
        report.compare(case, weights, ("float32", float_bytes), 27, show=format_bytes)

    def measure_preprocessing(self, report: Report) -> None:
        """A batch spreads the cost of each call from Python, which an engine does not pay."""
        clouds = np.stack([np.resize(x[0], (2048, 3)) for x in self.clouds[:64]])
        drop = native.kernel("DropStrays", {"most": 16})
        align = native.kernel("AlignHeading", {"turns": 1})
        times = medians(
            {
                "steps": lambda: align.run_numpy(*drop.run_numpy(clouds, threads=1), threads=1),
                "engine": in_rotation(self.engine, list(clouds[:, None])),
            }
        )
        most = 15e-6 if "avx512" in native.supported_isas() else times["engine"] / 3
        report.limit("strays and heading, 2048 points", times["steps"] / len(clouds), most)

    def measure_batch(self, report: Report, size: int) -> None:
        batch = pad_clouds([x[0] for x in self.clouds[:size]])
        calls = self.peers_on([np.concatenate(self.grids[:size])])
        times = medians(calls | {"edge3d": lambda: self.engine(batch)})
        report.compare(f"{self.name}, batch {size}", times["edge3d"], fastest(times))


def measure(report: Report) -> None:
    for name in [x for x in pretrained.names() if x.startswith(("voxnet", "lightnet"))]:
        contest = Contest(name)
        contest.measure_headline(report)
        if name.endswith("modelnet10"):
            contest.measure_other_uses(report)
        if name == "voxnet-binary-modelnet10":
            contest.show_profile()
            contest.measure_preprocessing(report)
            contest.measure_batch(report, 7)
            contest.measure_batch(report, 256)
