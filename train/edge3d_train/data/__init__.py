"""Labelled clouds from the published data sets, their packs, or a folder for each class."""

from pathlib import Path

from edge3d.errors import Error
from edge3d.files import StrPath
from edge3d_train.data import folders, kitti, packs, part_folders, shapenet, sweeps, sydney
from edge3d_train.data.dataset import Dataset

__all__ = ["Dataset", "load"]


def load(path: StrPath, *, with_parts: bool = False) -> Dataset:
    """Reads a data set in any known layout. A folder is read once, and then from a cache.

    Args:
        with_parts: whether a folder of your own is for a segmenter.
    """
    path = Path(path)
    if path.is_file():
        return packs.read(path)
    if not path.is_dir():
        raise Error(f"there is no data at {path}. Give a .npz pack or a data set's folder.")
    if kitti.is_layout(path):
        return kitti.read(path)
    if sydney.is_layout(path):
        return sydney.read(path)
    if shapenet.is_layout(path):
        return shapenet.read(path)
    if with_parts:
        return part_folders.read(path)
    if sweeps.is_layout(path):
        return sweeps.read(path)
    return folders.read(path)
