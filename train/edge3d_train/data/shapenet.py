"""ShapeNet Part as published, with or without normals. Its validation split counts as training."""

import json
from pathlib import Path

import numpy as np

from edge3d.errors import explained
from edge3d.io.clouds import y_up_to_z_up
from edge3d.terminal import track
from edge3d_train.data import packs
from edge3d_train.data.dataset import Dataset

_CATEGORIES = "synsetoffset2category.txt"
# The parts of each category, in the usual order that numbers them from 0 to 49.
_PART_COUNTS = {
    **{"airplane": 4, "bag": 2, "cap": 2, "car": 4, "chair": 4, "earphone": 3, "guitar": 3},
    **{"knife": 2, "lamp": 4, "laptop": 2, "motorbike": 6, "mug": 2, "pistol": 3, "rocket": 3},
    **{"skateboard": 3, "table": 3},
}
_NAMES = list(_PART_COUNTS)
_OFFSETS = np.cumsum([0, *_PART_COUNTS.values()])


def is_layout(root: Path) -> bool:
    return (root / _CATEGORIES).is_file()


def read(root: Path) -> Dataset:
    with explained(f"cannot read ShapeNet Part from {root}", "Unpack it again."):
        return packs.cached(sorted(root.rglob("*.*")), lambda: _read_files(root))


def _read_files(root: Path) -> Dataset:
    pairs = map(str.split, (root / _CATEGORIES).read_text().strip().splitlines())
    label_of = {synset: _NAMES.index(name.lower()) for name, synset in pairs}
    shapes = [
        (*entry.split("/")[-2:], split)
        for name, split in (("train", "train"), ("val", "train"), ("test", "test"))
        for entry in json.loads(
            (root / f"train_test_split/shuffled_{name}_file_list.json").read_bytes()
        )
    ]
    labels = np.array([label_of[synset] for synset, _, _ in shapes])
    clouds, parts = zip(
        *(
            _read_shape(root / synset, name, label_of[synset])
            for synset, name, _ in track(shapes, "Reading")
        ),
        strict=True,
    )
    return Dataset(
        clouds, labels, _NAMES, np.array([split for *_, split in shapes]), parts, _OFFSETS
    )


def _read_shape(folder: Path, name: str, label: int) -> tuple[np.ndarray, np.ndarray]:
    if (with_normals := folder / f"{name}.txt").is_file():
        table = np.loadtxt(with_normals, np.float32, ndmin=2)
        points, parts = table[:, :3], table[:, 6]
    else:  # Here parts count from one within the category.
        points = np.loadtxt(folder / "points" / f"{name}.pts", np.float32, ndmin=2)
        parts = np.loadtxt(folder / "points_label" / f"{name}.seg", ndmin=1) - 1 + _OFFSETS[label]
    if (
        len(parts) != len(points)
        or not _OFFSETS[label] <= parts.min() <= parts.max() < _OFFSETS[label + 1]
    ):
        raise ValueError(f"the parts of {name} do not fit its points or its category")
    return y_up_to_z_up(points), parts.astype(np.uint8)
