"""What a reader finds in a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from edge3d.io.fields import NORMALS, Fields, of_records, of_table

MAX_POINTS = 2**26
MESH_SAMPLES = 8192


@dataclass(frozen=True)
class Geometry:
    vertices: np.ndarray  # Float64 [N, 3], absent points included.
    triangles: np.ndarray | None = None  # [M, 3] indices.
    fields: Fields = field(default_factory=Fields)

    def points(
        self,
        of: object,
        fields: Sequence[str] = (),
        intensity_max: float | None = None,
        samples: int = MESH_SAMPLES,
    ) -> np.ndarray:
        """Float64 [N, 3 + fields]: samples of a mesh, or else the vertices that are present.

        `of` is the file or the message, to name in an error.
        """
        if isinstance(fields, str):
            fields = [fields]
        if self.triangles is not None:
            areas = np.cumsum(_areas(self.vertices, self.triangles))
            if areas[-1:].any():
                return self._sampled(areas, samples, of, fields, intensity_max)
        rows = self._with(self.fields.take(fields, of, intensity_max) if fields else [])
        finite = np.isfinite(self.vertices)
        return rows if finite.all() else rows[finite[:, 0] & finite[:, 1] & finite[:, 2]]

    def has_finite_vertex(self) -> bool:
        return bool(np.isfinite(self.vertices).all(axis=1).any())

    def _with(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return side_by_side([*self.vertices.T, *columns]) if columns else self.vertices

    def _sampled(
        self,
        cumulative_areas: np.ndarray,
        count: int,
        of: object,
        fields: Sequence[str],
        intensity_max: float | None,
    ) -> np.ndarray:
        """Spread evenly by area, and the same every time. Normals are the faces' if it has none."""
        assert self.triangles is not None
        rng = np.random.default_rng(0)
        marks = (np.arange(count) + 0.5) / count * cumulative_areas[-1]
        chosen = np.searchsorted(cumulative_areas, marks)[rng.permutation(count)]
        has_normals, stored = all(map(self.fields.has, NORMALS)), self.fields
        if not has_normals:
            blanks = dict.fromkeys(NORMALS, np.broadcast_to(0.0, len(self.vertices)))
            stored = replace(stored, columns={**stored.columns, **blanks})
        names = [*fields, *NORMALS] if set(fields) & set(NORMALS) else fields
        rows = self._with(stored.take(names, of, intensity_max))
        a, b, c = rows.take(self.triangles[chosen].T, axis=0)
        radius, along = np.sqrt(rng.random((count, 1))), rng.random((count, 1))
        points = a + radius * ((b - a) + along * (c - b))
        if len(names) > len(fields):
            normals = points[:, -3:] if has_normals else np.cross((b - a)[:, :3], (c - a)[:, :3])
            normals = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
            for column, name in enumerate(fields, 3):
                if name in NORMALS:
                    points[:, column] = normals[:, NORMALS.index(name)]
        return np.ascontiguousarray(points[:, : 3 + len(fields)])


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


def coordinates_of(records: np.ndarray) -> list[np.ndarray]:
    """Of a structured array with fields x, y and z, in any letter case."""
    fields = {name.lower(): name for name in records.dtype.names or ()}
    if not fields.keys() >= set("xyz"):
        raise ValueError(f"it has no x, y and z among its fields ({', '.join(fields)})")
    return [records[fields[axis]].reshape(-1) for axis in "xyz"]


def from_records(records: np.ndarray) -> Geometry:
    return Geometry(side_by_side(coordinates_of(records)), fields=of_records(records))


def from_scans(
    scans: Sequence[tuple[np.ndarray, Mapping[str, np.ndarray]]],
    ranges: Mapping[str, tuple[float, float]],
) -> Geometry:
    """One cloud from each scan's vertices and columns. It has the fields that all of them have."""
    if not scans:
        raise ValueError("it has no scan")

    def column(name: str) -> np.ndarray:
        return np.concatenate([columns[name] for _, columns in scans])

    shared = [name for name in scans[0][1] if all(name in columns for _, columns in scans)]
    fields = Fields({name: partial(column, name) for name in shared}, ranges)
    return Geometry(np.concatenate([vertices for vertices, _ in scans]), fields=fields)


def from_rows(rows: np.ndarray, names: Sequence[str] = ()) -> Geometry:
    """From a table that starts with x, y and z. `names` are its columns', where they are known."""
    check_count(len(rows))
    is_plain = rows.shape[1] == 3 and rows.flags.c_contiguous
    vertices = rows.astype(np.float64) if is_plain else side_by_side([*rows.T[:3]])
    return Geometry(vertices, fields=of_table([*rows.T], names))


def from_polygons(
    vertices: np.ndarray, polygons: np.ndarray | list[np.ndarray], fields: Fields | None = None
) -> Geometry:
    """Cuts polygons into fans."""
    cloud = Geometry(vertices, fields=fields or Fields())
    if not len(polygons):
        return cloud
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
        return cloud
    triangles = np.concatenate(fans)
    if not 0 <= triangles.min() <= triangles.max() < len(vertices):
        raise ValueError("a face names a vertex that is not there")
    return replace(cloud, triangles=triangles.astype(np.int64, copy=False))
