"""The operators' contracts, written for one cloud and for clarity alone."""

import numpy as np


def present(points):
    return np.flatnonzero(np.isfinite(points).all(1))


def squared_distances(points, query):
    with np.errstate(over="ignore"):
        squares = (points - query) ** 2
        if points.shape[1] != 3:
            return squares.sum(1)
        return (squares[:, 0] + squares[:, 1]) + squares[:, 2]


def fps(points, samples):
    left = present(points)
    gaps, order = np.full(len(left), np.inf, np.float32), []
    while len(left) and len(order) < samples:
        choice = gaps.argmax()
        order.append(left[choice])
        left, gaps = np.delete(left, choice), np.delete(gaps, choice)
        gaps = np.minimum(gaps, squared_distances(points[left], points[order[-1]]))
    return np.resize(np.array(order or [0]), samples)


def knn(points, queries, k):
    indices = np.zeros((len(queries), k), np.int64)
    distances = np.full((len(queries), k), np.inf, np.float32)
    ids = present(points)
    for row in present(queries) if len(ids) else []:
        measured = squared_distances(points[ids], queries[row])
        nearest = np.argsort(measured, kind="stable")[:k]
        nearest = np.concatenate([nearest, np.full(k - len(nearest), nearest[0])])
        indices[row], distances[row] = ids[nearest], measured[nearest]
    return indices, distances


def ball_query(points, queries, radius, k):
    indices = np.repeat(knn(points, queries, 1)[0], k, axis=1)
    ids = present(points)
    for row in present(queries):
        inside = ids[squared_distances(points[ids], queries[row]) <= np.float32(radius) ** 2][:k]
        if len(inside):
            indices[row] = [*inside, *[inside[0]] * (k - len(inside))]
    return indices


def centre(points):
    cloud = points[present(points)]
    return cloud.min(0) * 0.5 + cloud.max(0) * 0.5


def normalize(points):
    ids, normalized = present(points), np.full_like(points, np.nan)
    radius = np.sqrt(squared_distances(points[ids], centre(points)).max()) or np.float32(1)
    normalized[ids] = (points[ids] - centre(points)) / radius
    return normalized


def voxelize(points, size, cell):
    cloud, middle = points[present(points)], np.float32(size / 2)
    half_side = (cloud.max(0) * 0.5 - cloud.min(0) * 0.5).max()
    scale = 1 / np.float32(cell) if cell else (middle - 1) / half_side if half_side else 0
    offsets = (cloud - centre(points)) * scale
    offsets = offsets[np.abs(offsets).max(1) <= middle + 1 / 1024]
    margin = 0 if cell else 1
    grid = np.zeros((size, size, size), np.float32)
    grid[tuple(np.clip(offsets + middle, margin, size - 1 - margin).astype(int).T)] = 1
    return grid
