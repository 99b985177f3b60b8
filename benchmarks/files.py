"""`read_points` on one thread, from the page cache. Each peer's time includes what it takes to get
the same result: finite float64 points, which for a mesh are 8192 samples."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import open3d
import pandas as pd
import plyfile
import trimesh
from pyarrow import csv

import edge3d
import sample_clouds
from edge3d.io import MESH_SAMPLES
from harness import fastest, medians, scratch_path
from report import Report

Reader = Callable[[Path], Any]


def by_open3d(path: Path) -> Any:
    return open3d.t.io.read_point_cloud(str(path)).point.positions.numpy()


def by_plyfile(path: Path) -> Any:
    vertices = plyfile.PlyData.read(path)["vertex"]
    return np.stack([vertices[axis] for axis in "xyz"], 1)


def by_arrow(path: Path) -> Any:
    table = csv.read_csv(path, csv.ReadOptions(use_threads=False))
    return np.stack([table[axis].to_numpy() for axis in "xyz"], 1)


CLOUD_PEERS: dict[str, dict[str, Reader]] = {
    "binary.ply": {"Open3D": by_open3d, "plyfile": by_plyfile},
    "text.ply": {"Open3D": by_open3d, "trimesh": lambda x: trimesh.load(x).vertices},
    "binary.pcd": {"Open3D": by_open3d},
    "text.pcd": {"Open3D": by_open3d},
    "compressed.pcd": {"Open3D": by_open3d},
    "cloud.xyz": {"Open3D": by_open3d, "NumPy": np.loadtxt},
    "cloud.csv": {"pandas": pd.read_csv, "Arrow": by_arrow},
    "cloud.npy": {"NumPy": np.load},
    "kitti.bin": {"NumPy": lambda x: np.fromfile(x, np.float32).reshape(-1, 4)[:, :3]},
    "cloud.las": {"laspy": lambda x: laspy.read(x).xyz},
}


def write_cloud(path: Path, points: np.ndarray) -> None:
    if path.suffix in (".ply", ".pcd", ".xyz"):
        options = {"write_ascii": path.stem == "text", "compressed": path.stem == "compressed"}
        open3d.t.io.write_point_cloud(str(path), open3d.t.geometry.PointCloud(points), **options)
    elif path.suffix == ".csv":
        np.savetxt(path, points, "%.6f", ",", header="x,y,z", comments="")
    elif path.suffix == ".npy":
        np.save(path, points)
    elif path.suffix == ".bin":
        np.pad(points, [(0, 0), (0, 1)], constant_values=0.5).tofile(path)
    else:
        las = laspy.create()
        las.xyz = points
        las.write(path)


def finite(points: Any) -> np.ndarray:
    array = np.asarray(points, np.float64)
    return array if np.isfinite(array).all() else array[np.isfinite(array).all(1)]


def measure_file(report: Report, path: Path, size: str, peers: dict[str, Reader]) -> None:
    calls = {name: lambda read=read: finite(read(path)) for name, read in peers.items()}
    times = medians(calls | {"edge3d": lambda: edge3d.read_points(path)}, 0.1)
    report.compare(f"{path.name}, {size}", times["edge3d"], fastest(times))


def measure(report: Report) -> None:
    sweep = sample_clouds.kitti()[0][0]
    for points in (sweep[::400].copy(), sweep):
        for name, peers in CLOUD_PEERS.items():
            write_cloud(scratch_path(name), points)
            measure_file(report, scratch_path(name), f"{len(points):,} points", peers)

    mesh = trimesh.creation.icosphere(6)
    peers: dict[str, Reader] = {
        "Open3D": lambda x: (
            open3d.io.read_triangle_mesh(x).sample_points_uniformly(MESH_SAMPLES).points
        ),
        "trimesh": lambda x: trimesh.load_mesh(x, process=False).sample(MESH_SAMPLES),
    }
    for name in ("mesh.off", "mesh.ply", "mesh.stl", "mesh.obj"):
        mesh.export(scratch_path(name))
        measure_file(report, scratch_path(name), f"{len(mesh.faces):,} faces", peers)
