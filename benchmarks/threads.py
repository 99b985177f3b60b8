"""Two threads against edge3d's own one. Batches should gain 1.7x, and batch 1 lose nothing beyond
the 3% that timing can tell."""

import numpy as np
import torch

import sample_clouds
from edge3d import Engine, ops, pretrained
from edge3d.io.clouds import pad_clouds
from harness import Call, medians, plan_of, real_clouds
from report import Report


def compare(report: Report, case: str, one: Call, two: Call, is_batch: bool) -> None:
    times = medians({"one": one, "two": two}, 0.6)
    report.compare(case, times["two"], ("one thread", times["one"]), 1.7 if is_batch else 0.97)


def measure_engine(report: Report, name: str, pack: str, batches: list[int]) -> None:
    plan = plan_of(name, int1="binary" in name)
    one, two = Engine(plan, 1), Engine(plan, 2)
    for size in batches:
        x = pad_clouds([cloud[0] for cloud in real_clouds(pack, size)])
        compare(report, f"{name}, batch {size}", lambda x=x: one(x), lambda x=x: two(x), size > 1)


def measure_operator(report: Report, case: str, operator, clouds: list[np.ndarray]) -> None:
    x = torch.from_numpy(np.concatenate(clouds))

    def on(threads: int) -> Call:
        return lambda: (torch.set_num_threads(threads), operator(x))

    compare(report, f"{case}, batch {len(x)}", on(1), on(2), len(x) > 1)


def measure(report: Report) -> None:
    for name in [x for x in pretrained.names() if x.endswith("modelnet40")]:
        if name.startswith("fastpointnn"):
            measure_engine(report, name, "modelnet10_points", [1, 16])
        else:
            measure_engine(report, name, "modelnet10_voxels", [1, 32, 256])
    modelnet = sample_clouds.modelnet()
    for clouds in (modelnet[:1], modelnet):
        measure_operator(report, "FPS, 1024 to 512", lambda x: ops.fps(x, 512), clouds)
        measure_operator(report, "kNN, all 1024", lambda x: ops.knn(x, x, 20), clouds)
    measure_operator(report, "kNN, all KITTI", lambda x: ops.knn(x, x, 20), sample_clouds.kitti())
