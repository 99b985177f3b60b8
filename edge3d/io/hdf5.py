"""HDF5 as ModelNet40 and ScanObjectNN are shared: `data` [clouds, N, 3] and a `label` for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from edge3d.errors import Error, import_extra
from edge3d.io.clouds import y_up_to_z_up
from edge3d.io.fields import NORMALS, Fields
from edge3d.io.geometry import Geometry, check_count, from_rows

SUFFIXES = (".h5", ".hdf5")


class Clouds:
    def __init__(self, file: Any) -> None:
        self._file, self._data = file, file.get("data")
        shape: tuple[int, ...] = getattr(self._data, "shape", ())
        if len(shape) not in (2, 3) or shape[-1] < 3:
            raise ValueError(f"it has no `data` [clouds, N, 3], but {', '.join(file) or 'nothing'}")
        check_count(shape[-2])
        label = file.get("label")
        has_classes = len(shape) == 3 and getattr(label, "shape", None) in (
            shape[:1],
            (shape[0], 1),
        )
        self.labels: np.ndarray | None = label[:].reshape(-1) if has_classes else None

    def __len__(self) -> int:
        return len(self._data) if self._data.ndim == 3 else 1

    def geometry(self, index: int) -> Geometry:
        """Both of those sets of objects have y up, and are turned z up."""
        where = index if self._data.ndim == 3 else ...
        turned = np.asarray if self.labels is None else y_up_to_z_up
        cloud = from_rows(self._data[where])
        columns = dict(cloud.fields.columns)
        if "normal" in self._file:
            columns |= zip(NORMALS, turned(self._file["normal"][where]).T, strict=True)
        if "mask" in self._file:
            columns["mask"] = self._file["mask"][where]
        return Geometry(turned(cloud.vertices), fields=Fields(columns))


@contextmanager
def opened(path: Path) -> Iterator[Clouds]:
    # Locking fails on many network drives, where such sets are kept.
    with import_extra("h5py", "formats").File(path, "r", locking=False) as file:
        yield Clouds(file)


def read(path: Path) -> Geometry:
    with opened(path) as clouds:
        if len(clouds) != 1:
            raise Error(f"{path} holds {len(clouds)} clouds. Read them with edge3d.read_frames.")
        return clouds.geometry(0)
