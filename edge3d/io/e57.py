"""E57 through libE57Format, with each scan's pose applied."""

from pathlib import Path
from typing import Any

import numpy as np

from edge3d.errors import import_extra
from edge3d.io.fields import NORMALS
from edge3d.io.geometry import Geometry, check_count, from_scans, side_by_side

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_NORMALS = ("nor:normalX", "nor:normalY", "nor:normalZ")
_OTHERS = ("intensity", "colorRed", "colorGreen", "colorBlue", "timeStamp")
# The structure that states each field's limits, and the stem of its members' names.
_LIMITS = {"intensity": ("intensityLimits", "intensity"), "red": ("colorLimits", "colorRed")}


def read(path: Path) -> Geometry:
    with import_extra("pye57", "formats").E57(str(path)) as file:
        headers = [x for x in map(file.get_header, range(file.scan_count)) if x.point_count]
        check_count(sum(header.point_count for header in headers))
        ranges = {name: x for name in _LIMITS if (x := _range(headers, *_LIMITS[name]))}
        return from_scans([_scan(file, header) for header in headers], ranges)


def _scan(file: Any, header: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    is_cartesian = set(_CARTESIAN) <= set(header.point_fields)
    places = _CARTESIAN if is_cartesian else _SPHERICAL
    invalid = "cartesianInvalidState" if is_cartesian else "sphericalInvalidState"
    extras = [x for x in (invalid, *_NORMALS, *_OTHERS) if x in header.point_fields]
    columns = _columns(file, header, [*places, *extras])
    if invalid in columns:
        is_valid = columns.pop(invalid) == 0
        columns = {name: values[is_valid] for name, values in columns.items()}
    coordinates = [*map(columns.pop, places)]
    if not is_cartesian:
        distance, azimuth, elevation = coordinates
        level = distance * np.cos(elevation)
        coordinates = [
            level * np.cos(azimuth),
            level * np.sin(azimuth),
            distance * np.sin(elevation),
        ]
    turn = header.rotation_matrix.T
    if columns.keys() >= set(_NORMALS):
        normals = side_by_side([*map(columns.pop, _NORMALS)]) @ turn
        columns |= zip(NORMALS, normals.T, strict=True)
    return side_by_side(coordinates) @ turn + header.translation, columns


def _columns(file: Any, header: Any, names: list[str]) -> dict[str, np.ndarray]:
    """pye57's own readers know no normals or times, and take every colour for a byte."""
    library, count = import_extra("pye57.libe57", "formats"), header.point_count
    columns, buffers = {x: np.empty(count) for x in names}, library.VectorSourceDestBuffer()
    for name, values in columns.items():
        buffers.append(library.SourceDestBuffer(file.image_file, name, values, count, True, True))
    reader = header.points.reader(buffers)
    try:
        if reader.read() != count:
            raise ValueError("a scan has fewer points than it claims")
    finally:
        reader.close()
    return columns


def _range(headers: list[Any], structure: str, stem: str) -> tuple[float, float] | None:
    """Only limits that look like a sensor's. Many programs write their data's extremes here."""
    if not headers or not all(x.node.isDefined(f"{structure}/{stem}Maximum") for x in headers):
        return None
    low, high = (
        pick(_value(x[structure][f"{stem}{end}"]) for x in headers)
        for pick, end in ((min, "Minimum"), (max, "Maximum"))
    )
    is_whole_bits = high >= 1 and any(np.log2(high + step) % 1 == 0 for step in (0, 1))
    return (min(low, 0), high) if low < high and (low < 0 or is_whole_bits) else None


def _value(node: Any) -> float:
    return float(node.scaledValue() if hasattr(node, "scaledValue") else node.value())
