"""binvox grids, as the x, y, z indices of their occupied cells."""

import re
from pathlib import Path

import numpy as np

from edge3d.io.geometry import Geometry, check_count, side_by_side

_HEADER = re.compile(
    rb"#binvox.*?^dim\s+(\d+)\s+(\d+)\s+(\d+).*?^data\r?\n", re.DOTALL | re.MULTILINE
)


def read(path: Path) -> Geometry:
    data = path.read_bytes()
    header = _HEADER.match(data, 0, 1 << 12)
    if not header:
        raise ValueError("it has no binvox header")
    shape = tuple(map(int, header.groups()))
    values, lengths = np.frombuffer(data, np.uint8, offset=header.end()).reshape(-1, 2).T
    ends = np.cumsum(lengths, dtype=np.int64)
    if not len(ends) or ends[-1] != shape[0] * shape[1] * shape[2]:
        raise ValueError("it is cut short")
    # Expanding only the occupied runs keeps a large, sparse grid small.
    ends, lengths = ends[values != 0], lengths[values != 0].astype(np.int64)
    check_count(int(lengths.sum()))
    cells = np.repeat(ends - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
    x, z, y = np.unravel_index(cells, shape)
    return Geometry(side_by_side([x, y, z]))
