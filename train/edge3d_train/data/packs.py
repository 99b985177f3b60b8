"""Data sets as one .npz file. docs/training.md lists the arrays."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from edge3d.errors import explained
from edge3d.files import replacing
from edge3d_train.data.dataset import Dataset

_GRID = (32, 32, 32)


def read(path: Path) -> Dataset:
    remedy = "docs/training.md lists the arrays that a pack holds."
    with explained(f"{path} is not a data pack", remedy), np.load(path) as archive:
        pack = dict(archive)
        class_names, labels = pack["class_names"].tolist(), pack["labels"].astype(np.int64)
        clouds = _clouds(pack)
        if len(clouds) != len(labels) or labels.min() < 0 or labels.max() >= len(class_names):
            raise ValueError("its labels do not match its clouds and class names")
        if "fold" not in pack:
            return Dataset(clouds, labels, class_names, pack["split"])
        # Objects outside the folds belong to classes that the benchmark leaves out.
        in_folds = pack["fold"] >= 0
        folds = np.char.add("fold", pack["fold"].astype(str))
        return Dataset(clouds, labels, class_names[: labels[in_folds].max() + 1], folds).subset(
            in_folds
        )


def _clouds(pack: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    if "points" not in pack:
        return [_cell_centres(bits) for bits in pack["voxels"]]
    points = pack["points"].astype(np.float32) * np.float32(pack.get("scale", 1))
    if "offsets" in pack:
        return np.split(points, pack["offsets"][1:-1])
    # These are stored sorted, which would leak into anything that depends on point order.
    rng = np.random.default_rng(0)
    return [cloud.T[rng.permutation(cloud.shape[1])] for cloud in points]


def _cell_centres(bits: np.ndarray) -> np.ndarray:
    cells = np.unravel_index(np.flatnonzero(np.unpackbits(bits).view(bool)), _GRID)
    return np.stack(cells, axis=1).astype(np.float32) + 0.5


def write(path: Path, dataset: Dataset) -> None:
    with replacing(path) as file:
        np.savez(
            file,
            points=np.concatenate(dataset.clouds),
            offsets=np.cumsum([0, *map(len, dataset.clouds)]),
            labels=dataset.labels,
            class_names=dataset.class_names,
            split=dataset.splits,
        )
