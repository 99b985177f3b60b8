"""Point clouds and meshes, from the files that users have."""

import stat
from importlib import import_module
from pathlib import Path

import numpy as np

from edge3d.errors import Error, explained
from edge3d.files import MAX_FILE_BYTES, StrPath
from edge3d.io.geometry import Geometry, check_count

MESH_SAMPLES = 8192

# The module of this package that reads each suffix.
_READERS = {
    **dict.fromkeys((".txt", ".csv", ".tsv", ".xyz", ".pts", ".asc"), "text"),
    **dict.fromkeys((".obj", ".stl"), "meshes"),
    **dict.fromkeys((".las", ".laz"), "las"),
    **dict.fromkeys((".bag", ".db3", ".mcap"), "ros"),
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
    samples: int = MESH_SAMPLES,
    layout: str | None = None,
    columns: int | None = None,
    topic: str | None = None,
) -> np.ndarray:
    """The file's finite points, float64 [N, 3], in its own units.

    Args:
        samples: how many points to spread over a mesh, by area.
        layout: of a .bin file whose contents leave it in doubt: "kitti", "nuscenes" or "sydney".
        columns: instead of `layout`, how many float32 values it has to a point, x, y and z first.
        topic: of a bag that has several PointCloud2 topics. The first message is read.
    """
    geometry = read_geometry(path, layout=layout, columns=columns, topic=topic)
    if (surface := geometry.sample_surface(samples)) is not None:
        return surface
    points = geometry.vertices
    finite = np.isfinite(points)
    if not finite.all():
        points = points[finite[:, 0] & finite[:, 1] & finite[:, 2]]
    if not len(points):
        raise Error(f"{path} has no finite point. Check how it was recorded or saved.")
    return points


def read_geometry(
    path: StrPath,
    *,
    layout: str | None = None,
    columns: int | None = None,
    topic: str | None = None,
) -> Geometry:
    """The vertices and triangles, with no sampling."""
    file = Path(path)
    with explained(f"cannot read {path}", "Check the path."):
        status = file.stat()
    size, is_file = status.st_size, stat.S_ISREG(status.st_mode)
    is_bag = not is_file and (file / "metadata.yaml").is_file()
    reader = "ros" if is_bag else _READERS.get(file.suffix.lower())
    if reader is None or not (is_file or reader == "ros"):
        raise Error(f"{path} is not a cloud or a mesh. edge3d reads {' '.join(sorted(SUFFIXES))}.")
    if not size and is_file:
        raise Error(f"{path} is empty. Save or copy it again.")
    if size > MAX_FILE_BYTES and reader != "ros":  # A bag is read a message at a time.
        raise Error(f"{path} is larger than the limit of 2 GiB. Split it into tiles.")

    options: dict[str, dict[str, object]] = {
        "raw_scans": {"layout": layout, "columns": columns},
        "ros": {"topic": topic},
    }
    with (
        explained(f"cannot read {path}", "Check that it is whole and has the right suffix."),
        np.errstate(invalid="ignore"),  # Some sensors write signalling NaNs.
    ):
        geometry: Geometry = import_module(f"edge3d.io.{reader}").read(
            file, **options.get(reader, {})
        )
        check_count(len(geometry.vertices))
    return geometry


def without_missing_returns(points: np.ndarray) -> np.ndarray:
    """Some sensors write (0, 0, 0) for a ray that hit nothing. One such point alone is real."""
    missing = (points[:, 0] == 0) & (points[:, 1] == 0) & (points[:, 2] == 0)
    return points[~missing] if 1 < np.count_nonzero(missing) < len(points) else points
