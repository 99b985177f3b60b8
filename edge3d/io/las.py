"""LAS and LAZ, through laspy."""

from pathlib import Path

import numpy as np

from edge3d.errors import import_extra
from edge3d.io.geometry import Geometry, check_count

_CHUNK = 1 << 20


def read(path: Path) -> Geometry:
    with import_extra("laspy", "formats").open(path, read_evlrs=False) as file:
        count = file.header.point_count
        check_count(count)
        chunks = [np.stack([c.x, c.y, c.z], axis=1) for c in file.chunk_iterator(_CHUNK)]
    if not count or sum(map(len, chunks)) != count:
        raise ValueError(f"it claims {count} points and has {sum(map(len, chunks))}")
    return Geometry(np.concatenate(chunks) if len(chunks) > 1 else chunks[0])
