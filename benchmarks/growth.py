"""Ten times the points on degenerate clouds, on one thread. Each figure is the worst ratio of the
times at 1000, 10,000, 100,000 and a million points. Every point is a query, and
interpolation starts from a quarter of them."""

import itertools
import time
import timeit
from collections.abc import Callable

import numpy as np

from edge3d import ops
from edge3d.terminal import format_seconds
from edge3d_train.hardware import keep_freed_memory
from report import Report

_COUNTS = (1000, 10_000, 100_000, 1_000_000)
_MOST_GROWTH = 15
_WARM_SECONDS = 0.3  # Beside this much, a first call's own costs do not show.

Rng = np.random.Generator
Cloud = Callable[[int, Rng], np.ndarray]


def many_zeros(count: int, rng: Rng) -> np.ndarray:
    """As in a sweep that writes its missing returns at the origin."""
    return rng.normal(size=(count, 3)) * (rng.random((count, 1)) > 0.65)


def cluster_with_strays(count: int, rng: Rng) -> np.ndarray:
    """From a stray, the cluster's distances all round to the same few values."""
    return rng.normal(size=(count, 3)) * np.where(np.arange(count) % 997, 1e-4, 1e4)[:, None]


def clusters(count: int, rng: Rng) -> np.ndarray:
    return 10 * rng.random((20, 3))[rng.integers(20, size=count)] + rng.normal(0, 1e-3, (count, 3))


def lattice(count: int, rng: Rng) -> np.ndarray:
    side = int(np.ceil(count ** (1 / 3)))
    return np.indices((side,) * 3).reshape(3, -1).T[:count] / 8


CLOUDS: dict[str, Cloud] = {
    "all duplicates": lambda count, rng: np.ones((count, 3)),
    "65% zeros": many_zeros,
    "a cluster with strays": cluster_with_strays,
    "20 dense clusters": clusters,
    "a line": lambda count, rng: rng.random((count, 1)) * [1, 2, 3],
    "a line, in order": lambda count, rng: np.linspace([0, 0, 0], [1, 2, 3], count),
    "a plane": lambda count, rng: rng.random((count, 2)) @ [[1, 0, 1], [0, 1, 1]],
    "a lattice": lattice,
    "64 places, repeated": lambda count, rng: rng.integers(4, size=(count, 3)),
    "distances that underflow": lambda count, rng: rng.random((count, 3)) * 1e-25,
    "distances that overflow": lambda count, rng: rng.random((count, 3)) * 1e30,
}

OPERATORS: dict[str, Callable[[np.ndarray], object]] = {
    "kNN, k = 16": lambda x: ops.knn(x, x, 16),
    "ball query, radius 0.2, k = 32": lambda x: ops.ball_query(x, x, 0.2, 32),
    "FPS to 512": lambda x: ops.fps(x, 512),
    "FPS to a quarter": lambda x: ops.fps(x, x.shape[1] // 4),
    "interpolate": lambda x: ops.interpolate(*[x[:, ::4]] * 2, x),
}


def seconds(operator: Callable[[np.ndarray], object], make: Cloud, count: int) -> float:
    """Small clouds take turns, since one repeated would let the branch predictor learn it."""
    rng = np.random.default_rng(0)
    clouds = [make(count, rng)[None].astype(np.float32) for _ in range(-(-50_000 // count))]
    timer = timeit.Timer(lambda: [*map(operator, clouds)], timer=time.thread_time)
    first = timer.timeit(1)
    return (first if first > _WARM_SECONDS else min(first, timer.timeit(1))) / len(clouds)


def measure(report: Report) -> None:
    # glibc reuses freed blocks only up to 32 MB, so only the largest results would pay for pages.
    keep_freed_memory()
    for (name, operator), (kind, make) in itertools.product(OPERATORS.items(), CLOUDS.items()):
        times = [seconds(operator, make, count) for count in _COUNTS]
        growth = max(later / earlier for earlier, later in itertools.pairwise(times))
        case = f"{name}, {kind}: {', '.join(map(format_seconds, times))}"
        report.limit(case, growth, _MOST_GROWTH, "{:.1f}x".format)
