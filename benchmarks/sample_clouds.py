"""Clouds of many sizes and kinds. Each function gives a few [1, N, 3], to take in rotation."""

import numpy as np

import edge3d
from edge3d.checking.inputs import random_object
from harness import SHARED, real_clouds

Clouds = list[np.ndarray]


def _made(count: int, make) -> Clouds:
    rng = np.random.default_rng(0)
    return [make(rng)[None].astype(np.float32) for _ in range(np.clip(30_000 // count, 1, 32))]


def surfaces(count: int) -> Clouds:
    return _made(count, lambda rng: random_object(count, rng))


def flat(count: int) -> Clouds:
    return _made(count, lambda rng: rng.random((count, 3)) * [1, 1, 0])


def clustered(count: int) -> Clouds:
    """Twenty blobs, whose sizes span three powers of ten."""

    def make(rng: np.random.Generator) -> np.ndarray:
        blob = rng.integers(20, size=count)
        spreads = 10 ** rng.uniform(-4, -1, (20, 1))
        return rng.random((20, 3))[blob] + spreads[blob] * rng.normal(size=(count, 3))

    return _made(count, make)


def modelnet() -> Clouds:
    return real_clouds("modelnet10_points", 32)


def kitti() -> Clouds:
    return [edge3d.read_points(SHARED / "formats/lidar/kitti_000000.bin")[None].astype(np.float32)]
