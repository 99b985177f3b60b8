"""Clouds on which other libraries' users have reported faults."""

import itertools

import numpy as np


def _hard_clouds():
    rng = np.random.default_rng(0)
    unit = rng.random((300, 3))
    with_holes = rng.normal(size=(333, 3))
    with_holes[rng.integers(333, size=120), rng.integers(3, size=120)] = [
        np.nan,
        np.inf,
        -np.inf,
    ] * 40
    return {
        "one point": [[1, 2, 3]],
        "3 points": unit[:3],
        "13 points": unit[:13],
        "4 points and 4 zero rows": [*unit[:4], *np.zeros((4, 3))],
        "16 points near the origin": 0.015 * (2 * unit[:16] - 1),
        "lattice of ties": list(itertools.product(range(4), repeat=3)),
        "NaN in row 0": [[np.nan, 0, 0], *unit[:100]],
        "absent points throughout": with_holes,
        "one point 200 km away": [*unit[:150], [2e5, 0, 0], *unit[150:]],
        "offset by 1000": unit + 1000,
        "all in one place": np.ones((600, 3)),
        "flat": unit * [1, 1, 0],
        "distances that overflow": (unit[:80] - 0.5) * 1e20,
        "clusters at many scales": rng.normal(size=(1500, 3))
        * 10.0 ** rng.integers(-4, 3, (1500, 1)),
    }


HARD_CLOUDS = {name: np.array(cloud, np.float32) for name, cloud in _hard_clouds().items()}


def _crowded_clouds(count=2400):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(count, 3))
    return {
        "zeros": normal * (rng.random((count, 1)) > 0.65),
        "cluster with strays": normal * np.where(np.arange(count) % 97, 1e-4, 1e4)[:, None],
        "cluster at the end": normal * np.where(np.arange(count) < count / 2, 1, 0.01)[:, None],
        "line in order": np.linspace([0, 0, 0], [0.1, 0.2, 0.3], count),
        "few places": rng.integers(2, size=(count, 3)) / 5,
        "underflow": normal * 1e-25,
        "overflow": normal * 1e30,
    }


# Far more points tie, or lie within reach, than a search wants.
CROWDED_CLOUDS = {name: cloud.astype(np.float32) for name, cloud in _crowded_clouds().items()}


def random_clouds(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 3)).astype(np.float32)


def some_queries(cloud, count=12):
    """Points of the cloud, points beside it, one far away and one absent."""
    rng = np.random.default_rng(1)
    queries = cloud[rng.integers(len(cloud), size=count)]
    queries[::2] += rng.normal(0, 0.1, queries[::2].shape).astype(np.float32)
    return np.concatenate([queries, np.array([[50, -70, 9], [0, np.nan, 0]], np.float32)])


def random_edges(channels, k, centres=14):
    """An edge operator's three inputs, and the edges that they stand for."""
    rng = np.random.default_rng(0)
    terms = [
        np.round(rng.normal(size=(2, count, channels)), 1).astype(np.float32)
        for count in (11, centres)
    ]
    indices = rng.integers(11, size=(2, centres, k))
    indices[:, ::3, k // 2 :] = indices[:, ::3, :1]  # Filled up, as a ball query's are.
    edges = terms[0][np.arange(2)[:, None, None], indices] + terms[1][:, :, None]
    return [*terms, indices], edges
