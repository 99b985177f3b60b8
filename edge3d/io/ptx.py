"""Leica's PTX: scans one after another, each a grid of returns behind a header with its pose."""

import itertools
from pathlib import Path

import numpy as np

from edge3d.io.fields import COLOURS
from edge3d.io.geometry import Geometry, check_count, from_scans

_HEADER_LINES = 10  # The grid's two sides, the scanner's place and three axes, and a 4 x 4 matrix.


def read(path: Path) -> Geometry:
    scans, total = [], 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = filter(str.strip, file)
        while header := [*itertools.islice(lines, _HEADER_LINES)]:
            if len(header) < _HEADER_LINES:
                raise ValueError("it is cut short")
            count, pose = int(header[0]) * int(header[1]), np.loadtxt(header[-4:])
            check_count(total := total + count)
            rows = [*itertools.islice(lines, count)]
            if len(rows) < count:
                raise ValueError(f"a scan claims {count} points and has {len(rows)}")
            if count:
                scans.append(_scan(rows, pose))
    return from_scans(scans, {})


def _scan(rows: list[str], pose: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    try:
        table = np.loadtxt(rows, ndmin=2)
    except ValueError:  # Some programs write no colour for a ray that hit nothing.
        table = np.loadtxt([x for x in rows if any(map(float, x.split()[:3]))], ndmin=2)
    if pose.shape != (4, 4) or pose[:3, 3].any():
        raise ValueError("a scan's matrix is not 4 x 4 with its translation in the last row")
    table = table[table[:, :3].any(axis=1)]  # Once moved, such rays would look like points.
    names = COLOURS if table.shape[1] == 6 else ("intensity", *COLOURS)
    return table[:, :3] @ pose[:3, :3] + pose[3, :3], dict(zip(names, table.T[3:], strict=False))
