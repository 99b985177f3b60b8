"""What a reader finds in a file."""

from dataclasses import dataclass

import numpy as np

MAX_POINTS = 2**26


@dataclass(frozen=True)
class Geometry:
    vertices: np.ndarray  # [N, 3] as stored, absent points included.
    triangles: np.ndarray | None = None  # [M, 3] indices.

    def areas(self) -> np.ndarray:
        """Of each triangle. One with a corner that is not finite has none."""
        a, b, c = self._corners()
        with np.errstate(all="ignore"):
            areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
        return np.where(np.isfinite(areas), areas, 0)

    def sample_surface(self, count: int) -> np.ndarray:
        """Points spread evenly by area, and the same ones every time."""
        rng = np.random.default_rng(0)
        cumulative = np.cumsum(self.areas())
        marks = (rng.permutation(count) + 0.5) / count * cumulative[-1]
        a, b, c = (corner[np.searchsorted(cumulative, marks)] for corner in self._corners())
        radius, along = np.sqrt(rng.random((count, 1))), rng.random((count, 1))
        return a + radius * ((b - a) + along * (c - b))

    def _corners(self) -> np.ndarray:
        assert self.triangles is not None
        return np.asarray(self.vertices, np.float64)[self.triangles.T]


def check_count(count: int) -> None:
    """For a count from a header, before anything of that size is allocated."""
    if not 0 <= count <= MAX_POINTS:
        raise ValueError(f"it claims {count} points or faces, and the limit is {MAX_POINTS}")


def from_records(records: np.ndarray) -> Geometry:
    """From a structured array with fields x, y and z, in any letter case."""
    fields = {name.lower(): name for name in records.dtype.names or ()}
    if not fields.keys() >= set("xyz"):
        raise ValueError(f"it has no x, y and z among its fields ({', '.join(fields)})")
    return Geometry(np.stack([records[fields[axis]].ravel() for axis in "xyz"], axis=1))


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
    fans = [group[:, [0, i - 1, i]] for group in groups for i in range(2, group.shape[1])]
    if not fans:
        return Geometry(vertices)
    triangles = np.concatenate(fans)
    if not 0 <= triangles.min() <= triangles.max() < len(vertices):
        raise ValueError("a face names a vertex that is not there")
    return Geometry(vertices, triangles.astype(np.int64))
