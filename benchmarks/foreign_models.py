"""Other people's networks through `Engine`: one thread, batch 1. They are untrained, with
batch-norm statistics from real shapes."""

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import peers
from edge3d import ops
from edge3d.io.clouds import pad_clouds
from harness import (
    calibrated,
    engine_of,
    exported,
    fastest,
    in_rotation,
    medians,
    real_clouds,
    scratch_path,
)
from native_programs import limits
from report import Report
from support import binary_models, research_models


def measure_binary_networks(report: Report) -> None:
    grids = ops.voxelize(pad_clouds([x[0] for x in real_clouds("modelnet10_voxels", 32)]))
    brevitas = scratch_path("brevitas.onnx")
    binary_models.export_brevitas(
        calibrated(binary_models.brevitas_cnn(), grids), grids[:1], brevitas
    )
    inputs = list(grids[:, None])
    twin = calibrated(binary_models.brevitas_cnn(binary=False), grids)
    path = peers.plain_export(twin, inputs[:1], "3D CNN")
    runs = peers.runtimes(path, inputs[:9])
    runs["edge3d"] = engine_of(brevitas, int1=True)
    times = medians({key: in_rotation(run, inputs) for key, run in runs.items()})
    report.compare("Brevitas 3D CNN", times["edge3d"], fastest(times, "ONNX"), 5)
    report.compare("Brevitas 3D CNN", times["edge3d"], fastest(times))


def measure_bi_real(report: Report) -> None:
    """With `torch.sign`, as it is published."""
    name, images = (
        "Bi-Real ResNet-18",
        np.random.default_rng(0).standard_normal((4, 3, 224, 224), np.float32),
    )
    inputs = list(images[:, None])
    binary, twin = (
        peers.plain_export(calibrated(binary_models.resnet18(x), images), inputs[:1], kind)
        for x, kind in ((True, "binary ResNet-18"), (False, "ResNet-18"))
    )
    runs = peers.runtimes(twin, inputs)
    runs["edge3d"] = engine_of(binary, int1=True)
    # In an untrained binary network one flipped sign changes all that follows, so this is for time.
    (folder := scratch_path("images")).mkdir()
    for index, image in enumerate(inputs):
        np.save(folder / f"{index}.npy", image)
    runs["edge3d int8"] = engine_of(binary, int1=True, int8=True, inputs=folder, int8_error=2)
    times = medians({key: in_rotation(run, inputs) for key, run in runs.items()})
    report.compare(f"{name} --int1", times["edge3d"], fastest(times, "ONNX"), 5)
    report.compare(f"{name} --int1", times["edge3d"], fastest(times))
    name += " --int1 --int8"
    report.compare(name, times["edge3d int8"], fastest(times, "ONNX"), 8 if peers.has_vnni() else 6)
    report.compare(name, times["edge3d int8"], fastest(times, "int8"), 3)


def measure_pointnet(report: Report, batch: np.ndarray) -> None:
    """It is all matrix products, for which edge3d has no kernel of its own."""
    model, clouds = calibrated(research_models.PointNet(), batch), list(batch[:, None])
    runs = peers.runtimes(peers.plain_export(model, clouds[:1], "pointnet"), clouds[:1], ["fp32"])
    runs["edge3d"] = engine_of(exported(model, clouds[0], "pointnet"))
    times = medians({name: in_rotation(run, clouds) for name, run in runs.items()})
    with FlopCounterMode(display=False) as counter:
        model(torch.from_numpy(clouds[0]))
    floor = counter.get_total_flops() / 2 / limits().multiply_adds
    report.compare("PointNet", times["edge3d"], fastest(times), floor=floor, peer_floor=floor)


def measure(report: Report) -> None:
    torch.manual_seed(0)
    clouds = np.concatenate(real_clouds("modelnet10_points", 12))
    batch = np.ascontiguousarray(clouds.swapaxes(1, 2))
    measure_binary_networks(report)
    measure_bi_real(report)
    measure_pointnet(report, batch)
