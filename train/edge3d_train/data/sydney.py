"""Sydney Urban Objects as published: folds/fold<N>.txt list files in objects/."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge3d.errors import explained
from edge3d.io import read_points
from edge3d_train.data.dataset import Dataset


def is_layout(root: Path) -> bool:
    return (root / "folds").is_dir() and (root / "objects").is_dir()


def read(root: Path, fields: Sequence[str] = ()) -> Dataset:
    with explained(f"cannot read the folds of {root}"):
        listed = [
            (name, listing.stem)
            for listing in sorted((root / "folds").glob("fold*.txt"))
            for name in listing.read_text(encoding="utf-8-sig").split()
        ]
        names, folds = zip(*listed, strict=True)
    class_names, labels = np.unique([name.split(".")[0] for name in names], return_inverse=True)
    clouds = [
        read_points(root / "objects" / name, fields=fields).astype(np.float32) for name in names
    ]
    return Dataset(clouds, labels, class_names.tolist(), np.array(folds), fields=fields)
