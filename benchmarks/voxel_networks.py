"""Binary voxel networks through `Engine` against their float twins: one thread, batch 1.

The twins get ready-made grids. The engines get the grids' cell centres, and voxelise them inside
the timed call.
"""

import numpy as np

import peers
from edge3d import native, ops
from edge3d.clouds import pad_clouds
from edge3d.terminal import format_bytes
from edge3d_train import data, models
from edge3d_train.recipe import ModelSettings
from harness import SHARED, Report, calibrated, engine_of, exported, fastest, in_rotation, medians

# Against ONNX Runtime fp32, and against the fastest float peer.
TARGETS = {"avx512": (30, 12), "avx2": (6, None)}


def measure(report: Report, network: str, clouds: list[np.ndarray]) -> None:
    grids = [ops.voxelize(cloud) for cloud in clouds]
    batch = pad_clouds([cloud[0] for cloud in clouds])
    binary = calibrated(models.Recognizer(ModelSettings(network, binary=True), 10), batch)
    engine = engine_of(exported(binary, batch[:2], network), int1=True)
    grid_engine = engine_of(exported(binary.network, grids[0], f"{network}-grid"), int1=True)
    noise = list((np.random.default_rng(0).random((16, *grids[0].shape)) < 0.5).astype(np.float32))

    twin = calibrated(models.create(network, 10), np.concatenate(grids))
    path = peers.plain_export(twin, grids[:1], network)
    runtimes = peers.float_runtimes(path, with_bf16=True) | peers.int8_runtimes(path, grids[:8])

    for isa in [isa for isa in native.supported_isas() if isa != "portable"]:
        calls = {name: in_rotation(run, grids) for name, run in runtimes.items()}
        calls |= {"points": in_rotation(engine, clouds), "noise": in_rotation(grid_engine, noise)}
        with native.forced_isa(isa):
            times = medians(calls)
        case, (ort_target, best_target) = f"{network}, {isa}", TARGETS.get(isa, (None, None))
        report.compare(case, times["points"], fastest(times, "ONNX"), ort_target)
        report.compare(case, times["points"], fastest(times, "ONNX", "OpenVINO"), best_target)
        report.compare(case, times["points"], fastest(times, "int8"))
        report.compare(f"{case}, dense random grids", times["noise"], fastest(times, "ONNX"))

    float_bytes = 4 * sum(p.numel() for p in twin.parameters() if p.ndim > 1)
    report.compare(
        f"{network}, weights",
        engine.manifest.weight_bytes,
        ("float32", float_bytes),
        27,
        format_bytes,
    )


def main() -> None:
    test = data.load(SHARED / "data/modelnet10_voxels.npz").test_part()
    clouds = [
        test.clouds[row][None] for row in np.random.default_rng(0).permutation(len(test))[:128]
    ]
    report = Report()
    for network in ("voxnet", "lightnet", "voxnetplus"):
        measure(report, network, clouds)
    report.exit()


if __name__ == "__main__":
    main()
