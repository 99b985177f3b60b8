"""ModelNet40 and ScanObjectNN as they are usually shared: HDF5 files named for their splits."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge3d.errors import Error, explained
from edge3d.io import hdf5, reading
from edge3d.io.folders import files_in
from edge3d_train.data.dataset import Dataset
from edge3d_train.data.splits import UNSPLIT, split_named

# Its files name no classes.
_SCANOBJECTNN = (
    *("bag", "bin", "box", "cabinet", "chair", "desk", "display", "door", "shelf", "table"),
    *("bed", "pillow", "sink", "sofa", "toilet"),
)
_SPLIT = re.compile(r"(?<![a-z])(train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?)(?![a-z])\d*")


def is_layout(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in hdf5.SUFFIXES and path.is_file()
    return any(map(_split_of, files_in(path, hdf5.SUFFIXES)))


def read(path: Path, fields: Sequence[str] = ()) -> Dataset:
    """A folder of one variant, or any one file of the variant that is wanted."""
    clouds, labels, splits = [], [], []
    files = _files_of(path)
    for file in files:
        with reading(file), hdf5.opened(file) as stored:
            if stored.labels is None or stored.labels.dtype.kind not in "iu":
                raise ValueError("it has no whole `label` for each cloud")
            for index in range(len(stored)):
                clouds.append(stored.geometry(index).points(file, fields).astype(np.float32))
            labels += stored.labels.tolist()
            splits += [_split_of(file)] * len(stored)
    names = _class_names(files[0], max(labels, default=0) + 1)
    if not labels or not 0 <= min(labels) <= max(labels) < len(names):
        raise Error(f"the labels in {path} must count from 0 to {len(names) - 1}. Check its files.")
    return Dataset(clouds, np.array(labels), names, np.array(splits), fields=fields)


def _split_of(file: Path) -> str:
    found = _SPLIT.search(file.stem.lower())
    return (found and split_named(found[1])) or UNSPLIT


def _variant_of(file: Path) -> str:
    return _SPLIT.sub("*", file.stem.lower())


def _files_of(path: Path) -> list[Path]:
    if path.is_file() and not _split_of(path):
        return [path]
    files = [*filter(_split_of, files_in(path if path.is_dir() else path.parent, hdf5.SUFFIXES))]
    if path.is_file():
        return [file for file in files if _variant_of(file) == _variant_of(path)]
    if len(variants := sorted({*map(_variant_of, files)})) > 1:
        raise Error(
            f"{path} holds several variants: {', '.join(variants)}. Give any one file of the one "
            "that you want."
        )
    return files


def _class_names(file: Path, count: int) -> list[str]:
    if (listing := file.with_name("shape_names.txt")).is_file():
        with explained(f"cannot read {listing}", "Save it as UTF-8."):
            return listing.read_text("utf-8-sig").strip().splitlines()
    return list(_SCANOBJECTNN) if "objectdataset" in file.name else [*map(str, range(count))]
