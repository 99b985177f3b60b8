"""What a reader finds in a file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MAX_POINTS = 2**26


@dataclass(frozen=True)
class Geometry:
    vertices: np.ndarray  # Float64 [N, 3], absent points included.
    triangles: np.ndarray | None = None  # [M, 3] indices.

    def sample_surface(self, count: int) -> np.ndarray | None:
        """Points spread evenly by area, and the same ones every time. None if there is no area."""
        if self.triangles is None:
            return None
        cumulative = np.cumsum(_areas(self.vertices, self.triangles))
        if not cumulative[-1:].any():
            return None
        rng = np.random.default_rng(0)
        marks = (np.arange(count) + 0.5) / count * cumulative[-1]
        chosen = np.searchsorted(cumulative, marks)[rng.permutation(count)]
        a, b, c = self.vertices.take(self.triangles[chosen].T, axis=0)
        radius, along = np.sqrt(rng.random((count, 1))), rng.random((count, 1))
        return a + radius * ((b - a) + along * (c - b))


def _areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """A triangle with a corner that is not finite has none."""
    columns = np.ascontiguousarray(vertices.T)
    a, b, c = (columns.take(corner, axis=1) for corner in triangles.T)
    with np.errstate(all="ignore"):
        (ux, uy, uz), (vx, vy, vz) = np.subtract(b, a, out=b), np.subtract(c, a, out=c)
        squares = (uy * vz - uz * vy) ** 2 + (uz * vx - ux * vz) ** 2 + (ux * vy - uy * vx) ** 2
    return np.where(np.isfinite(squares), np.sqrt(squares) / 2, 0)


def check_count(count: int) -> None:
    """For a count from a header, before anything of that size is allocated."""
    if not 0 <= count <= MAX_POINTS:
        raise ValueError(f"it claims {count} points or faces, and the limit is {MAX_POINTS}")


def side_by_side(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Float64 [N, 3], in one copy. NumPy moves a long column far faster than many short rows."""
    return np.stack(columns, axis=1, dtype=np.float64)


def from_records(records: np.ndarray) -> Geometry:
    """From a structured array with fields x, y and z, in any letter case."""
    fields = {name.lower(): name for name in records.dtype.names or ()}
    if not fields.keys() >= set("xyz"):
        raise ValueError(f"it has no x, y and z among its fields ({', '.join(fields)})")
    return Geometry(side_by_side([records[fields[axis]].reshape(-1) for axis in "xyz"]))


def from_polygons(vertices: np.ndarray, polygons: np.ndarray | list[np.ndarray]) -> Geometry:
    """Cuts polygons into fans."""
    if not len(polygons):
        return Geometry(vertices)
    if isinstance(polygons, np.ndarray) and polygons.ndim == 2:
        groups = [polygons]
    else:
        groups = [
            np.array([p for p in polygons if len(p) == n]) for n in sorted({*map(len, polygons)})
        ]
    fans = [
        group[:, [0, i - 1, i]] if i > 2 else group[:, :3]
        for group in groups
        for i in range(2, group.shape[1])
    ]
    if not fans:
        return Geometry(vertices)
    triangles = np.concatenate(fans)
    if not 0 <= triangles.min() <= triangles.max() < len(vertices):
        raise ValueError("a face names a vertex that is not there")
    return Geometry(vertices, triangles.astype(np.int64, copy=False))
