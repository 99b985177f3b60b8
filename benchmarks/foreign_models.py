"""Other people's networks through `Engine`: one thread, batch 1. Needs tests/ on PYTHONPATH."""

import time

import numpy as np
import onnx
import torch

import peers
from edge3d import Engine, ops
from edge3d.clouds import pad_clouds
from edge3d.terminal import format_bytes, format_seconds
from edge3d_train import data, models
from edge3d_train.recipe import ModelSettings
from hand_rewrite import hand_rewrite
from harness import (
    SHARED,
    Report,
    calibrated,
    engine_of,
    exported,
    fastest,
    in_rotation,
    medians,
    scratch_path,
)
from support import binary_models, research_models

POINT_NETWORKS = {
    "PointNet++": research_models.PointNet2,
    "PointNet++ multi-scale": lambda: research_models.PointNet2(multi_scale=True),
    "DGCNN": research_models.DGCNN,
}


def measure_point_network(report: Report, name: str, batch: np.ndarray) -> Engine:
    model, clouds = calibrated(POINT_NETWORKS[name](), batch[:4]), list(batch[:, None])
    started = time.perf_counter()
    path = exported(model, clouds[0], name)
    report.limit(f"{name}, export", time.perf_counter() - started, 20)
    report.limit(f"{name}, nodes", len(onnx.load(path).graph.node), 500, "{:.0f}".format)

    engine, by_hand = engine_of(path), peers.onnx_runtime(hand_rewrite(path))
    # The packs' rounded coordinates are full of ties, which other arithmetic breaks differently.
    untied = clouds[0] + np.random.default_rng(0).normal(0, 0.003, clouds[0].shape).astype(
        np.float32
    )
    expected = engine(untied)
    np.testing.assert_allclose(by_hand(untied), expected, atol=0.05 * np.abs(expected).max())
    plain = peers.onnx_runtime(peers.plain_export(model, clouds[:1], name))
    runs = {"ours": engine, "plain export": plain, "hand rewrite": by_hand}
    times = medians({key: in_rotation(run, clouds) for key, run in runs.items()}, 1.5)
    report.compare(name, times["ours"], fastest(times, "plain"), 4)
    report.compare(name, times["ours"], fastest(times, "hand"), 2)
    return engine


def measure_binary_networks(report: Report) -> None:
    grids = ops.voxelize(pad_clouds(data.load(SHARED / "data/modelnet10_voxels.npz").clouds[::150]))
    images = np.random.default_rng(0).standard_normal((4, 3, 224, 224), np.float32)
    brevitas = scratch_path("brevitas.onnx")
    binary_models.export_brevitas(
        calibrated(binary_models.brevitas_cnn(), grids), grids[:1], brevitas
    )
    resnet = peers.plain_export(
        calibrated(binary_models.resnet18(), images), [images[:1]], "resnet"
    )
    for name, path, make, batch in [
        ("Brevitas 3D CNN", brevitas, binary_models.brevitas_cnn, grids),
        ("binary ResNet-18", resnet, binary_models.resnet18, images),
    ]:
        inputs = list(batch[:, None])
        twin = peers.plain_export(calibrated(make(binary=False), batch), inputs[:1], "twin")
        runs = {"ours": engine_of(path, int1=True), "float twin": peers.onnx_runtime(twin)}
        times = medians({key: in_rotation(run, inputs) for key, run in runs.items()}, 1.5)
        report.compare(name, times["ours"], fastest(times, "float"), 5)


def print_sizes_and_latencies(engines: dict[str, Engine], batch: np.ndarray) -> None:
    rows = np.ascontiguousarray(batch.swapaxes(1, 2))
    engines["PointNet"] = engine_of(
        exported(calibrated(research_models.PointNet(), batch), batch[:1], "pointnet")
    )
    calls = {name: in_rotation(engine, list(batch[:, None])) for name, engine in engines.items()}
    for name, binary in (("FastPointNN", False), ("FastPointNN, 1-bit", True)):
        model = calibrated(models.Recognizer(ModelSettings("fastpointnn", binary), 40), rows)
        engines[name] = engine_of(exported(model, rows[:1], name), int1=binary)
        calls[name] = in_rotation(engines[name], list(rows[:, None]))
    print("\n| Network | Weights | Latency |\n|---|--:|--:|")
    for name, seconds in sorted(medians(calls).items(), key=lambda item: item[1]):
        print(
            f"| {name} | {format_bytes(engines[name].manifest.weight_bytes)} | "
            f"{format_seconds(seconds)} |"
        )


def main() -> None:
    torch.manual_seed(0)
    clouds = np.stack(data.load(SHARED / "data/modelnet10_points.npz").clouds[::400])
    batch = np.ascontiguousarray(clouds.swapaxes(1, 2))
    report = Report()
    measure_binary_networks(report)
    engines = {name: measure_point_network(report, name, batch) for name in POINT_NETWORKS}
    print_sizes_and_latencies(engines, batch)
    report.exit()


if __name__ == "__main__":
    main()
