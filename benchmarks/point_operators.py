"""FPS and kNN against fpsample, pykdtree and SciPy: one thread, index building included."""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # For pykdtree.

import functools
import subprocess
import sys

import fpsample
import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree

import edge3d
from edge3d import ops
from edge3d_train import data
from harness import SHARED, Report, fastest, in_rotation, medians

K = 20


def fps_peers(count: int, samples: int) -> dict[str, functools.partial]:
    """Its exact samplers, with every tree height that could win."""
    heights = range(2, 7) if count < 5000 else range(5, 11)
    line = fpsample.bucket_fps_kdline_sampling
    peers = {
        f"fpsample kdline h={h}": functools.partial(line, n_samples=samples, h=h) for h in heights
    }
    peers["fpsample kdtree"] = functools.partial(
        fpsample.bucket_fps_kdtree_sampling, n_samples=samples
    )
    if count < 5000:
        peers["fpsample plain"] = functools.partial(fpsample.fps_sampling, n_samples=samples)
    return peers


def measure_fps(
    report: Report, name: str, clouds: list[np.ndarray], samples: int, target: float | None
) -> None:
    calls = {
        key: in_rotation(run, clouds) for key, run in fps_peers(len(clouds[0]), samples).items()
    }
    times = medians(calls | {"ours": in_rotation(lambda x: ops.fps(x[None], samples), clouds)}, 0.3)
    report.compare(
        f"FPS, {name}, {len(clouds[0])} to {samples}",
        times["ours"],
        fastest(times, "fpsample"),
        target,
    )


def measure_knn(
    report: Report, name: str, clouds: list[np.ndarray], queries: int, target: float | None
) -> None:
    pairs = [(x, x if queries == len(x) else x[ops.fps(x[None], queries)[0]]) for x in clouds]
    searches = {"ours": lambda x, q: ops.knn(x[None], q[None], K)}
    for leaf in (16, 32, 64):
        searches[f"pykdtree leaf={leaf}"] = lambda x, q, n=leaf: KDTree(x, n).query(
            q, K, sqr_dists=True
        )
        searches[f"SciPy leaf={leaf}"] = lambda x, q, n=leaf: cKDTree(
            x, n, balanced_tree=False
        ).query(q, K)
    times = medians(
        {key: in_rotation(lambda pair, f=f: f(*pair), pairs) for key, f in searches.items()}, 0.3
    )
    report.compare(
        f"kNN, {name}, {queries} of {len(clouds[0])}",
        times["ours"],
        fastest(times, "pykdtree", "SciPy"),
        target,
    )


_MEMORY_PROBE = """
import re, sys, numpy as np
from edge3d import ops
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
cloud = np.random.default_rng(0).random((1, int(sys.argv[1]), 3), np.float32)
ops.knn(cloud[:, :99], cloud[:, :99], 20)
before = peak()
ops.knn(cloud, cloud, 20)
print(peak() - before)
"""


def measure_scaling(report: Report) -> None:
    counts = (100_000, 1_000_000)
    clouds = [np.random.default_rng(0).random((1, count, 3), np.float32) for count in counts]
    small, large = medians(
        {str(x.shape): functools.partial(ops.knn, x, x, K) for x in clouds}
    ).values()
    report.limit("kNN, time for 10x the points and queries", large / small, 15, "{:.1f}x".format)
    small, large = (
        int(subprocess.check_output([sys.executable, "-c", _MEMORY_PROBE, str(n)])) for n in counts
    )
    report.limit("kNN, memory for 10x the points and queries", large / small, 11, "{:.1f}x".format)


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # edge3d.ops uses every core it has.
    shapes = [
        np.ascontiguousarray(x)
        for x in data.load(SHARED / "data/modelnet10_points.npz").clouds[::150]
    ]
    meshes = sorted((SHARED / "data/samples/ModelNet10").glob("*/train/*.off"))
    dense = [edge3d.read_points(path, samples=16384).astype(np.float32) for path in meshes]
    kitti, nuscenes = (
        edge3d.read_points(SHARED / "formats/lidar" / name).astype(np.float32)
        for name in ("kitti_000000.bin", "nuscenes_lidar_top.pcd.bin")
    )
    report = Report()
    measure_fps(report, "ModelNet", shapes, 512, 5)
    measure_fps(report, "ModelNet", dense, 4096, 5)
    measure_fps(report, "KITTI", [kitti], 4096, 3)
    measure_fps(report, "nuScenes", [nuscenes], 1024, None)
    measure_knn(report, "ModelNet", shapes, 512, 4)
    measure_knn(report, "ModelNet", shapes, 1024, 4)
    measure_knn(report, "KITTI", [kitti], 4096, 2)
    measure_knn(report, "KITTI", [kitti], len(kitti), 2)
    measure_knn(report, "nuScenes", [nuscenes], len(nuscenes), 2)
    measure_scaling(report)
    report.exit()


if __name__ == "__main__":
    main()
