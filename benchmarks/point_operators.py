"""The point operators through NumPy, on one thread. Searches include building their index."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import faiss
import fpsample
import numpy as np
import torch
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree

import sample_clouds as clouds
from edge3d import ops
from edge3d.ops import native
from harness import fastest, in_rotation, medians
from native_programs import bytes_per_second, limits
from report import Report
from sample_clouds import Clouds

Peers = Mapping[str, Callable[..., Any]]


def race(ours: Callable[..., Any], peers: Peers, inputs: list[tuple]) -> tuple[float, Any]:
    """Our seconds, and the fastest peer. The peers get each array without its batch axis."""
    unbatched = [tuple(np.asarray(x[0]) for x in arrays) for arrays in inputs]
    calls = {name: in_rotation(lambda x, f=f: f(*x), unbatched) for name, f in peers.items()}
    times = medians(calls | {"edge3d": in_rotation(lambda x: ours(*x), inputs)}, 0.1)
    return times["edge3d"], fastest(times)


def with_queries(given: Clouds, count: int | None) -> list[tuple]:
    """Spread out by FPS, or with no count, every point."""
    return [(x, ops.sample(x, count)[1] if count else x) for x in given]


def title(operator: str, kind: str, inputs: list[tuple]) -> str:
    points, *_, queries = inputs[0]
    return f"{operator}, {kind}, {queries.shape[1]:,} of {points.shape[1]:,}"


def measure_fps(report: Report, kind: str, given: Clouds, samples: int) -> None:
    """Against its exact samplers, with every tree height that could win."""
    count = given[0].shape[1]
    line, bits = fpsample.bucket_fps_kdline_sampling, count.bit_length()
    heights = range(max(min(bits - 8, 7), 1), min(bits - 3, 11))
    peers = {f"fpsample h={h}": functools.partial(line, n_samples=samples, h=h) for h in heights}
    if count * samples < 1e8:
        peers["fpsample plain"] = functools.partial(fpsample.fps_sampling, n_samples=samples)
    result = race(lambda x: ops.fps(x, samples), peers, [(x,) for x in given])
    report.compare(f"FPS, {kind}, {count:,} to {samples}", *result)


def tree_searches(k: int, count: int) -> Peers:
    peers = {
        f"pykdtree leaf={leaf}": lambda x, q, n=leaf: KDTree(x, n).query(q, k, sqr_dists=True)
        for leaf in (16, 48)
    }
    if count < 200_000:
        peers["SciPy"] = lambda x, q: cKDTree(x, 32, balanced_tree=False).query(q, k)
    return peers


def measure_knn(report: Report, kind: str, inputs: list[tuple], k: int) -> None:
    peers = tree_searches(k, inputs[0][0].shape[1])
    result = race(lambda x, q: ops.knn(x, q, k), peers, inputs)
    report.compare(title(f"kNN, k = {k}", kind, inputs), *result)


def measure_feature_knn(report: Report, count: int, width: int, k: int = 20) -> None:
    def by_product(x: np.ndarray, _: Any) -> Any:
        rows = torch.from_numpy(x)
        return torch.addmm(rows.square().sum(1), rows, rows.T, alpha=-2).topk(k, largest=False)

    x = np.random.default_rng(0).standard_normal((1, count, width), np.float32)
    peers = {"torch": by_product, "Faiss": lambda x, q: faiss.knn(q, x, k)}
    result = race(lambda x, q: ops.knn(x, q, k), peers, [(x, x)])
    floor = count**2 * width / limits().multiply_adds
    case = f"kNN, k = {k}, all {count:,} rows of {width} features"
    report.compare(case, *result, floor=floor, peer_floor=floor)


def measure_ball_query(report: Report, kind: str, inputs: list[tuple], radius: float) -> None:
    """pykdtree gives the ball's nearest points, not its first, which would do for most users."""
    k = 32
    peers = {
        "SciPy": lambda x, q: cKDTree(x, 32, balanced_tree=False).query_ball_point(q, radius),
        "pykdtree": lambda x, q: KDTree(x, 32).query(q, k, distance_upper_bound=radius),
    }
    result = race(lambda x, q: ops.ball_query(x, q, radius, k), peers, inputs)
    report.compare(title(f"ball query, radius {radius}", kind, inputs), *result)


def measure_interpolation(report: Report, kind: str, given: Clouds, count: int, width: int) -> None:
    def by_tree(points: np.ndarray, features: np.ndarray, queries: np.ndarray) -> Any:
        distances, indices = KDTree(points).query(queries, 3, sqr_dists=True)
        weights = 1 / (distances + 1e-8)
        weights /= weights.sum(1, keepdims=True)
        rows, table, shares = map(torch.from_numpy, (indices.astype(np.int32), features, weights))
        return torch.nn.functional.embedding_bag(rows, table, mode="sum", per_sample_weights=shares)

    features = np.ones((1, count, width), np.float32)
    inputs = [(few, features, x) for x, few in with_queries(given, count)]
    result = race(ops.interpolate, {"pykdtree and torch": by_tree}, inputs)
    case = f"interpolate, {kind}, {width} features from {count} to {given[0].shape[1]:,}"
    report.compare(case, *result)


def measure_preprocessing(report: Report, given: Clouds, side: int) -> None:
    def centred(points: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(points.T)
        return columns - (columns.min(1, keepdims=True) + columns.max(1, keepdims=True)) / 2

    def normalize(points: np.ndarray) -> np.ndarray:
        columns = centred(points)
        return (columns / np.sqrt(np.square(columns).sum(0).max())).T

    def voxelize(points: np.ndarray) -> np.ndarray:
        columns, grid = centred(points), np.zeros(side**3, np.float32)
        x, y, z = (columns * ((side / 2 - 1.01) / columns.max()) + side / 2).astype(np.int32)
        grid[(x * side + y) * side + z] = 1
        return grid

    inputs, size, bandwidth = [(x,) for x in given], given[0].nbytes, bytes_per_second()
    for name, ours, theirs, moved in [
        ("normalize", ops.normalize, normalize, 2 * size),
        (f"voxelize to {side}³", lambda x: ops.voxelize(x, side), voxelize, size + 4 * side**3),
    ]:
        floor = moved / bandwidth if size > 1e6 else None
        result = race(ours, {"NumPy": theirs}, inputs)
        report.compare(f"{name}, {given[0].shape[1]:,} points", *result, floor=floor)


def measure_main_loops(report: Report) -> None:
    """Every distance measured, as for a cloud too small for a tree."""
    given, samples = clouds.surfaces(2048), 1024
    for isa in native.supported_isas():
        with native.forced_isa(isa), native.forced_variant("small"):
            seconds = medians({isa: in_rotation(lambda x: ops.fps(x, samples), given)})[isa]
            floor = 2048 * samples / limits().distances
        report.efficiency(f"the main loop: FPS, 2048 to {samples}, {isa}", seconds, floor, 0.6)


def measure(report: Report) -> None:
    modelnet, kitti, million = clouds.modelnet(), clouds.kitti(), clouds.surfaces(1_000_000)
    tiny, flat, clustered = clouds.surfaces(13), clouds.flat(7001), clouds.clustered(50_000)
    tensors = [torch.from_numpy(x) for x in modelnet]
    measure_main_loops(report)
    for kind, given, samples in [
        ("surfaces", tiny, 5),
        ("surfaces", clouds.surfaces(300), 77),
        ("ModelNet", modelnet, 512),
        ("ModelNet through torch", tensors, 512),
        ("flat", flat, 100),
        ("surfaces", clouds.surfaces(16_384), 4096),
        ("clustered", clustered, 3000),
        ("KITTI", kitti, 4096),
        ("surfaces", million, 64),
        ("surfaces", million, 10_000),
    ]:
        measure_fps(report, kind, given, samples)
    for kind, given, queries, k in [
        ("surfaces", tiny, None, 3),
        ("ModelNet", modelnet, 512, 20),
        ("ModelNet through torch", tensors, 512, 20),
        ("ModelNet", modelnet, None, 1),
        ("flat", flat, None, 7),
        ("flat", flat, 500, 200),
        ("clustered", clustered, None, 16),
        ("KITTI", kitti, 4096, 20),
        ("KITTI", kitti, None, 20),
        ("KITTI", kitti, None, 2),
        ("surfaces", million, 100, 20),
        ("surfaces", million, None, 8),
    ]:
        measure_knn(report, kind, with_queries(given, queries), k)
    for count, width in [(1024, 6), (1024, 64), (3000, 131), (500, 1000)]:
        measure_feature_knn(report, count, width)
    measure_ball_query(report, "surfaces", with_queries(tiny, None), 0.3)
    measure_ball_query(report, "ModelNet", with_queries(modelnet, 512), 0.2)
    measure_ball_query(report, "clustered", with_queries(clustered, 2000), 0.02)
    measure_ball_query(report, "KITTI", with_queries(kitti, 4096), 0.8)
    measure_interpolation(report, "ModelNet", modelnet, 128, 67)
    measure_interpolation(report, "KITTI", kitti, 4096, 32)
    measure_preprocessing(report, tiny, 32)
    measure_preprocessing(report, modelnet, 32)
    measure_preprocessing(report, million, 64)
