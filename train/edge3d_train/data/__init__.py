"""Labelled clouds from the published data sets, their packs, or a folder for each class."""

from collections.abc import Sequence
from pathlib import Path

from edge3d.errors import Error
from edge3d.files import StrPath
from edge3d_train.data import (
    folders,
    hdf5_sets,
    kitti,
    packs,
    part_folders,
    shapenet,
    sweeps,
    sydney,
)
from edge3d_train.data.dataset import Dataset

__all__ = ["Dataset", "load"]


def load(path: StrPath, *, with_parts: bool = False, fields: Sequence[str] = ()) -> Dataset:
    """Reads a data set in any known layout. A folder is read once, and then from a cache.

    Args:
        with_parts: whether a folder of your own is for a segmenter.
        fields: what each point is to have after x, y and z, as in `edge3d.read_points`.
    """
    dataset = _read(Path(path), with_parts, tuple(fields))
    if tuple(dataset.fields) != tuple(fields):
        raise Error(f"only x, y and z are read from data like {path}. Use a model without fields.")
    return dataset


def _read(path: Path, with_parts: bool, fields: tuple[str, ...]) -> Dataset:
    if hdf5_sets.is_layout(path):
        return hdf5_sets.read(path, fields)
    if path.is_file():
        return packs.read(path, fields)
    if not path.is_dir():
        raise Error(f"there is no data at {path}. Give a .npz pack or a data set's folder.")
    if kitti.is_layout(path):
        return kitti.read(path)
    if sydney.is_layout(path):
        return sydney.read(path, fields)
    if shapenet.is_layout(path):
        return shapenet.read(path)
    if with_parts:
        return part_folders.read(path, fields)
    if sweeps.is_layout(path):
        return sweeps.read(path)
    return folders.read(path, fields)
