"""LAS and LAZ, through laspy."""

from functools import partial
from pathlib import Path

import numpy as np

from edge3d.errors import import_extra
from edge3d.io.fields import Fields
from edge3d.io.geometry import Geometry, check_count

_CHUNK = 1 << 20


def read(path: Path) -> Geometry:
    with import_extra("laspy", "formats").open(path, read_evlrs=False) as file:
        count = file.header.point_count
        check_count(count)
        chunks, names = [*file.chunk_iterator(_CHUNK)], file.header.point_format.dimension_names
    if not count or sum(map(len, chunks)) != count:
        raise ValueError(f"it claims {count} points and has {sum(map(len, chunks))}")
    places = [np.stack([c.x, c.y, c.z], axis=1) for c in chunks]

    def column(name: str) -> np.ndarray:
        return np.concatenate([np.asarray(chunk[name]) for chunk in chunks])

    fields = Fields({name: partial(column, name) for name in names if name not in "XYZ"})
    return Geometry(np.concatenate(places) if len(places) > 1 else places[0], fields=fields)
