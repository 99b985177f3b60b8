"""Headerless .bin scans. Their size does not give the layout, since a nuScenes sweep also divides
into KITTI's records, so each layout is tried against what its columns can hold."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from edge3d.errors import Error
from edge3d.io.geometry import Geometry, check_count, side_by_side

_XYZ = ("xyz", "<f4", 3)


def _between(values: np.ndarray, low: float, high: float) -> bool:
    return not ((values < low) | (values > high)).any()


def _are_bytes(values: np.ndarray) -> bool:
    return _between(values, 0, 255) and np.array_equal(values, np.round(values))


def _is_kitti(records: np.ndarray) -> bool:
    intensity = records["intensity"]
    return _between(intensity, 0, 1) or _are_bytes(intensity)


def _is_nuscenes(records: np.ndarray) -> bool:
    return _are_bytes(records["ring"]) and _between(records["intensity"], 0, 255)


def _is_sydney(records: np.ndarray) -> bool:
    return _between(records["laser"], 0, 63) and _between(records["microseconds"], 1e15, 2e15)


_LAYOUTS: dict[str, tuple[np.dtype, Callable[[np.ndarray], bool]]] = {
    "kitti": (np.dtype([_XYZ, ("intensity", "<f4")]), _is_kitti),
    "nuscenes": (np.dtype([_XYZ, ("intensity", "<f4"), ("ring", "<f4")]), _is_nuscenes),
    "sydney": (
        np.dtype(
            [("microseconds", "<i8"), ("intensity", "u1"), ("laser", "u1"), _XYZ, ("rest", "V12")]
        ),
        _is_sydney,
    ),
}


def sydney_z_up(points: np.ndarray) -> np.ndarray:
    """Sydney's files have z pointing down. This is a half turn about x."""
    return points * np.array([1, -1, -1], points.dtype)


def read(path: Path, layout: str | None) -> Geometry:
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    layout = layout or _recognise(path, data)
    if layout not in _LAYOUTS:
        raise Error(f"there is no layout {layout!r}. Choose one of: {', '.join(_LAYOUTS)}.")
    dtype, _ = _LAYOUTS[layout]
    if len(data) % dtype.itemsize:
        raise ValueError(f"its size is not a whole number of {layout} points")
    check_count(len(data) // dtype.itemsize)
    points = side_by_side(list(data.view(dtype)["xyz"].T))
    return Geometry(sydney_z_up(points) if layout == "sydney" else points)


def _recognise(path: Path, data: np.ndarray) -> str:
    fitting = [
        name
        for name, (dtype, is_plausible) in _LAYOUTS.items()
        if len(data) % dtype.itemsize == 0 and is_plausible(data.view(dtype)[:4096])
    ]
    if len(fitting) == 1:
        return fitting[0]
    found = (
        f"could be {' or '.join(fitting)}" if fitting else "is cut short or fits no known layout"
    )
    raise Error(f"{path} has no header, and {found}. Name its layout: {', '.join(_LAYOUTS)}.")
