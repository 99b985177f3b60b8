"""Headerless .bin scans: Sydney's records, or rows of float32 that start with x, y and z.

A file's size does not give its layout, since a nuScenes sweep also divides into KITTI's records.
Its contents do: by the period of its values, or else by what each layout's columns can hold.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge3d.errors import Error
from edge3d.io.fields import of_records
from edge3d.io.geometry import Geometry, check_count, from_rows, side_by_side
from edge3d.io.row_width import row_width

_XYZ = ("xyz", "<f4", 3)
_HEAD = 4096  # Records tested for what their columns hold.


def _between(values: np.ndarray, low: float, high: float) -> bool:
    return not ((values < low) | (values > high)).any()


def _are_bytes(values: np.ndarray) -> bool:
    return _between(values, 0, 255) and np.array_equal(values, np.round(values))


def _are_intensities(values: np.ndarray) -> bool:
    return _between(values, 0, 1) or _are_bytes(values)


def _are_coordinates(points: np.ndarray) -> bool:
    """Float64 or integers, read as float32, give absurd magnitudes or columns of zeros."""
    sizes = np.abs(points)
    is_absurd = (sizes > 1e9) & (sizes < np.inf) | (sizes > 0) & (sizes < 1e-18)
    return is_absurd.mean() < 0.05 and sizes[:, ::2].any() == sizes.any()


def _is_kitti(records: np.ndarray) -> bool:
    return _are_intensities(records["intensity"])


def _is_nuscenes(records: np.ndarray) -> bool:
    return _are_bytes(records["ring"]) and _between(records["intensity"], 0, 255)


def _is_sydney(records: np.ndarray) -> bool:
    return _between(records["laser"], 0, 63) and _between(records["time"], 1e15, 2e15)


_LAYOUTS: dict[str, tuple[np.dtype, Callable[[np.ndarray], bool]]] = {
    "kitti": (np.dtype([_XYZ, ("intensity", "<f4")]), _is_kitti),
    "nuscenes": (np.dtype([_XYZ, ("intensity", "<f4"), ("ring", "<f4")]), _is_nuscenes),
    "sydney": (
        np.dtype([("time", "<i8"), ("intensity", "u1"), ("laser", "u1"), _XYZ, ("rest", "V12")]),
        _is_sydney,
    ),
}


def sydney_z_up(points: np.ndarray) -> np.ndarray:
    """Sydney's files have z pointing down. This is a half turn about x."""
    return points * np.array([1, -1, -1], points.dtype)


def read(path: Path, layout: str | None, columns: int | None) -> Geometry:
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    if layout and columns is not None:
        raise Error("a .bin file's layout gives its columns. Name only one of the two.")
    if columns is not None:
        dtype = _rows_of(columns)
    else:
        dtype = _named(path, data, layout) if layout else _recognised(path, data)
    if len(data) % dtype.itemsize:
        raise ValueError(f"its size is not a whole number of {dtype.itemsize}-byte points")
    check_count(len(data) // dtype.itemsize)
    if dtype == _LAYOUTS["sydney"][0]:
        records = data.view(dtype)
        return Geometry(sydney_z_up(side_by_side([*records["xyz"].T])), fields=of_records(records))
    # Rows as wide as KITTI's or nuScenes', with values like theirs, are taken to mean the same.
    alike = (x for x in ("kitti", "nuscenes") if _LAYOUTS[x][0].itemsize == dtype.itemsize)
    known = layout or next((x for x in alike if _fits(data, x)), None)
    names = ["x", "y", "z", *(_LAYOUTS[known][0].names or ())[1:]] if known else []
    scan = from_rows(_floats(data).reshape(-1, dtype.itemsize // 4), names)
    if known == "nuscenes":
        return replace(scan, fields=replace(scan.fields, ranges={"intensity": (0, 255)}))
    return scan


def _rows_of(columns: int) -> np.dtype:
    if columns < 3:
        raise Error(f"a point needs x, y and z, so columns cannot be {columns}. Give 3 or more.")
    return np.dtype([_XYZ, ("rest", "<f4", (columns - 3,))])


def _floats(data: np.ndarray) -> np.ndarray:
    return data[: len(data) // 4 * 4].view("<f4")


def _fits(data: np.ndarray, layout: str) -> bool:
    dtype, is_plausible = _LAYOUTS[layout]
    return len(data) % dtype.itemsize == 0 and is_plausible(data.view(dtype)[:_HEAD])


def _named(path: Path, data: np.ndarray, layout: str) -> np.dtype:
    if layout not in _LAYOUTS:
        raise Error(f"there is no layout {layout!r}. Choose one of: {', '.join(_LAYOUTS)}.")
    dtype, _ = _LAYOUTS[layout]
    if _fits(data, "sydney"):
        width, advice = _LAYOUTS["sydney"][0].itemsize, "layout sydney"
    elif columns := row_width(_floats(data)):
        width, advice = 4 * columns, f"--columns {columns}"
    else:
        return dtype
    # Sydney's 34-byte records line up with floats every second time.
    if width != dtype.itemsize and (layout, width) != ("sydney", 68):
        raise Error(
            f"{path} has {width} bytes to a point, and {layout} has {dtype.itemsize}. "
            f"Read it with {advice}."
        )
    return dtype


def _recognised(path: Path, data: np.ndarray) -> np.dtype:
    if _fits(data, "sydney"):
        return _LAYOUTS["sydney"][0]
    values, found = _floats(data), "is cut short, is not float32 or does not show its width"
    if not (columns := row_width(values)):
        fitting = [name for name in _LAYOUTS if _fits(data, name)]
        # Where any value could be an intensity, a column of them is no evidence.
        if len(fitting) == 1 and not _are_intensities(values[:_HEAD]):
            columns = _LAYOUTS[fitting[0]][0].itemsize // 4
        elif fitting:
            found = f"could be {' or '.join(fitting)}, or have another width"
    if columns and len(data) % (4 * columns) == 0:
        records = data.view(_rows_of(columns))
        if _are_coordinates(records[: _HEAD // 8]["xyz"]):
            return records.dtype
    raise Error(
        f"{path} has no header, and {found}. Give its number of float32 columns with --columns, "
        f"or name its layout: {', '.join(_LAYOUTS)}."
    )
