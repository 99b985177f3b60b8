"""Point clouds and meshes, from the files that users have."""

import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from edge3d.errors import Error, explained
from edge3d.files import MAX_FILE_BYTES, StrPath
from edge3d.io import bags, hdf5
from edge3d.io.geometry import MESH_SAMPLES, Geometry, check_count

Columns = int | Sequence[str] | None

# The module of this package that reads each suffix.
_READERS = {
    **dict.fromkeys((".txt", ".csv", ".tsv", ".xyz", ".pts", ".asc"), "text"),
    **dict.fromkeys((".obj", ".stl"), "meshes"),
    **dict.fromkeys((".las", ".laz"), "las"),
    **dict.fromkeys(bags.SUFFIXES, "bags"),
    **dict.fromkeys(hdf5.SUFFIXES, "hdf5"),
    ".e57": "e57",
    ".ptx": "ptx",
    ".npy": "npy",
    ".off": "off",
    ".ply": "ply",
    ".pcd": "pcd",
    ".bin": "raw_scans",
    ".binvox": "binvox",
}
SUFFIXES = frozenset(_READERS)


def read_points(
    path: StrPath,
    *,
    fields: Sequence[str] = (),
    samples: int = MESH_SAMPLES,
    layout: str | None = None,
    columns: Columns = None,
    topic: str | None = None,
    intensity_max: float | None = None,
) -> np.ndarray:
    """The file's finite points, float64 [N, 3 + fields], in its own units.

    Args:
        fields: to follow x, y and z, such as "intensity". See `edge3d.io.fields`.
        samples: how many points to spread over a mesh, by area.
        layout: of a .bin file whose contents leave it in doubt: "kitti", "nuscenes" or "sydney".
        columns: instead of `layout`, how many float32 values it has to a point, x, y and z first.
            Or the names of those columns, which also serves for text and .npy files.
        topic: of a bag that has several topics of clouds. The first cloud is read.
        intensity_max: the stored intensity that stands for 1, where the file leaves it in doubt.
    """
    geometry = read_geometry(path, layout=layout, columns=columns, topic=topic)
    with reading(path):
        points = geometry.points(path, fields, intensity_max, samples)
    if not len(points):
        raise Error(f"{path} has no finite point. Check how it was recorded or saved.")
    return points


def read_geometry(
    path: StrPath,
    *,
    layout: str | None = None,
    columns: Columns = None,
    topic: str | None = None,
) -> Geometry:
    """The vertices and triangles, with no sampling."""
    file = Path(path)
    with explained(f"cannot read {path}", "Check the path."):
        status = file.stat()
    size, is_file = status.st_size, stat.S_ISREG(status.st_mode)
    reader = "bags" if not is_file and bags.is_bag(file) else _READERS.get(file.suffix.lower())
    if reader is None or not (is_file or reader == "bags"):
        raise Error(f"{path} is not a cloud or a mesh. edge3d reads {' '.join(sorted(SUFFIXES))}.")
    if not size and is_file:
        raise Error(f"{path} is empty. Save or copy it again.")
    if size > MAX_FILE_BYTES and reader != "bags":  # A bag is read a message at a time.
        raise Error(f"{path} is larger than the limit of 2 GiB. Split it into tiles.")

    names = list(columns) if isinstance(columns, Sequence) else []
    if names and names[:3] != ["x", "y", "z"]:
        raise Error("named columns must start with x, y and z. Otherwise, give the file a header.")
    options: dict[str, dict[str, object]] = {
        "raw_scans": {"layout": layout, "columns": len(names) or columns},
        "bags": {"topic": topic},
    }
    with reading(path):
        geometry: Geometry = import_module(f"edge3d.io.{reader}").read(
            file, **options.get(reader, {})
        )
        check_count(len(geometry.vertices))
    return replace(geometry, fields=geometry.fields.named(names)) if names else geometry


@contextmanager
def reading(path: object) -> Iterator[None]:
    with (
        explained(f"cannot read {path}", "Check that it is whole and has the right suffix."),
        np.errstate(invalid="ignore"),  # Some sensors write signalling NaNs.
    ):
        yield


def without_missing_returns(points: np.ndarray) -> np.ndarray:
    """Some sensors write (0, 0, 0) for a ray that hit nothing. One such point alone is real."""
    missing = np.flatnonzero(points[:, 0] == 0)
    missing = missing[(points[missing, 1] == 0) & (points[missing, 2] == 0)]
    if not 1 < len(missing) < len(points):
        return points
    kept = np.ones(len(points), bool)
    kept[missing] = False
    return points.compress(kept, axis=0)
