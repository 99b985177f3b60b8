"""Data sets as one .npz file. docs/training.md lists the arrays."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

import edge3d
from edge3d.clouds import y_up_to_z_up
from edge3d.errors import Error, explained
from edge3d.files import cache_folder, replacing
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
            parts = _by_cloud(pack, pack["part_labels"]) if "part_labels" in pack else None
            return Dataset(
                clouds, labels, class_names, pack["split"], parts, pack.get("part_offsets")
            )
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
        return _by_cloud(pack, points)
    points = points.transpose(0, 2, 1)
    return _by_cloud(pack, y_up_to_z_up(points) if "synsets" in pack else points)


def _by_cloud(pack: Mapping[str, np.ndarray], values: np.ndarray) -> list[np.ndarray]:
    """Splits an array that has an entry for each point."""
    if "offsets" in pack:
        return np.split(values, pack["offsets"][1:-1])
    # These are stored sorted, by part too, which anything that depends on point order could see.
    rng = np.random.default_rng(0)
    return [cloud[rng.permutation(len(cloud))] for cloud in values]


def _cell_centres(bits: np.ndarray) -> np.ndarray:
    cells = np.unravel_index(np.flatnonzero(np.unpackbits(bits).view(bool)), _GRID)
    return np.stack(cells, axis=1).astype(np.float32) + 0.5


def cached(files: Iterable[Path], read_files: Callable[[], Dataset]) -> Dataset:
    """Reads a data set's files once, and from then on a pack, until any of them changes."""
    stats = [(str(path.absolute()), path.stat()) for path in files]
    listing = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    key = hashlib.sha256(repr((edge3d.__version__, listing)).encode()).hexdigest()[:32]
    path = cache_folder() / "data" / f"{key}.npz"
    with suppress(Error):
        return read(path)
    dataset = read_files()
    with suppress(Error):  # A cache that cannot be written only costs time.
        _write(path, dataset)
    return dataset


def _write(path: Path, dataset: Dataset) -> None:
    parts = {}
    if dataset.parts is not None:
        parts = {"part_labels": np.concatenate(dataset.parts), "part_offsets": dataset.part_offsets}
    with replacing(path) as file:
        np.savez(
            file,
            points=np.concatenate(dataset.clouds),
            offsets=np.cumsum([0, *map(len, dataset.clouds)]),
            labels=dataset.labels,
            class_names=dataset.class_names,
            split=dataset.splits,
            **parts,  # type: ignore[arg-type]
        )
