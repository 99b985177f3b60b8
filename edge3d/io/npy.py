"""NumPy arrays: rows of points, an organised cloud, records with x, y and z, or a 0/1 grid."""

from pathlib import Path

import numpy as np

from edge3d.errors import Error
from edge3d.io.geometry import Geometry, check_count, from_records, from_rows

_MAX_COLUMNS = 16


def read(path: Path) -> Geometry:
    array = np.asarray(np.lib.format.open_memmap(path, "r"))
    if array.dtype.names:
        check_count(array.size)
        return from_records(array)
    while array.ndim > 2 and len(array) == 1:
        array = array[0]
    if array.dtype.kind in "biuf":
        if array.ndim == 2 and 3 <= array.shape[1] <= _MAX_COLUMNS:
            return from_rows(array)
        if array.ndim == 2 and len(array) == 3:
            return from_rows(array.T)
        if array.ndim == 3 and min(array.shape) > 3 and np.isin(array, (0, 1)).all():
            return Geometry(np.argwhere(array) + 0.5)
    raise Error(
        f"{path} holds {array.dtype} {list(array.shape)}. Save one cloud as [N, 3], with any other "
        "columns after x, y and z, or one grid of 0 and 1."
    )
