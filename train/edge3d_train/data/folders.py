"""A folder for each class, with or without train/ and test/ inside: ModelNet's layout, or yours."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge3d.errors import Error
from edge3d.io import SUFFIXES, read_points, without_missing_returns
from edge3d.io.clouds import recentred
from edge3d.terminal import track
from edge3d_train.data import packs
from edge3d_train.data.dataset import Dataset
from edge3d_train.data.splits import UNSPLIT, split_named

_TOOL_FOLDERS = ("__MACOSX", "__pycache__")


class Entry(NamedTuple):
    path: Path
    class_name: str
    split: str


def read(root: Path, fields: Sequence[str] = ()) -> Dataset:
    entries = list_files(root)
    files = (entry.path for entry in entries)
    return packs.cached(files, lambda: _read_files(root, entries, fields), fields=fields)


def _read_files(root: Path, entries: list[Entry], fields: Sequence[str]) -> Dataset:
    class_names = sorted({entry.class_name for entry in entries})
    return Dataset(
        [_read_cloud(entry.path, fields) for entry in track(entries, f"Reading {root.name}")],
        np.array([class_names.index(entry.class_name) for entry in entries]),
        class_names,
        np.array([entry.split for entry in entries]),
        fields=fields,
    )


def _read_cloud(path: Path, fields: Sequence[str]) -> np.ndarray:
    return recentred(without_missing_returns(read_points(path, fields=fields))).astype(np.float32)


def list_files(root: Path, only_class: str | None = None) -> list[Entry]:
    """Takes <class>/<file>, <class>/<split>/<file> and <split>/<class>/<file>, where the
    root itself may be the <split>. With `only_class`, there may be no folders of classes."""
    entries = []
    root_split = split_named(root.resolve().name) or UNSPLIT
    # Files one level too deep are listed so that they are refused, and not left out.
    paths = _clouds_in(root, "*/*", "*/*/*", "*/*/*/*")
    if only_class and not paths:
        paths = _clouds_in(root, "*")
    folders = {path: path.relative_to(root).parts[:-1] for path in paths}
    if only_class and all(split_named(name) for names in folders.values() for name in names):
        folders = {path: (*names, only_class) for path, names in folders.items()}
    for path, names in folders.items():
        splits = [split for name in names if (split := split_named(name))]
        classes = [name for name in names if not split_named(name)]
        if len(classes) != 1 or len(splits) > 1:
            raise Error(
                f"cannot tell the class and split of {path}. Put each file in <class>/, "
                "<class>/train/ or <class>/test/."
            )
        entries.append(Entry(path, classes[0], splits[0] if splits else UNSPLIT))
    if not entries:
        raise Error(f"{root} holds no clouds. It needs a folder of files for each class.")
    if len({bool(entry.split) for entry in entries}) > 1:
        loose = next(entry.path for entry in entries if not entry.split)
        raise Error(f"{loose} is in no split, though other files are. Move it to train/ or test/.")
    return [entry._replace(split=entry.split or root_split) for entry in entries]


def _clouds_in(root: Path, *patterns: str) -> list[Path]:
    def is_cloud(path: Path) -> bool:
        parts = path.relative_to(root).parts
        is_hidden = any(part.startswith(".") or part in _TOOL_FOLDERS for part in parts)
        return not is_hidden and path.suffix.lower() in SUFFIXES and not path.is_dir()

    return sorted(filter(is_cloud, (path for pattern in patterns for path in root.glob(pattern))))
