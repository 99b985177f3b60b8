"""Data sets as one .npz file. docs/training.md lists the arrays."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import edge3d
from edge3d.errors import Error, explained
from edge3d.files import cache_folder, replacing
from edge3d.io.clouds import recentred, y_up_to_z_up
from edge3d.io.fields import NORMALS, Fields
from edge3d_train.data.dataset import UNLABELLED, Dataset
from edge3d_train.data.splits import UNSPLIT, split_named

_GRID = (32, 32, 32)


def read(path: Path, fields: Sequence[str] = ()) -> Dataset:
    remedy = "docs/training.md lists the arrays that a pack holds."
    with explained(f"{path} is not a data pack", remedy), np.load(path) as archive:
        pack = _Pack(archive)
        return _dataset(pack, _with_fields(pack, _clouds(pack), fields, path), fields)


class _Pack(dict[str, np.ndarray]):
    def __missing__(self, name: str) -> NoReturn:
        raise ValueError(f"it has no `{name}`")

    def column(self, name: str, length: int | None = None) -> np.ndarray:
        """[length]. MATLAB and HDF5 files often store it as [length, 1] or [1, length]."""
        values = self[name]
        if np.squeeze(values).ndim > 1 or length not in (None, values.size):
            raise ValueError(f"`{name}` has shape {list(values.shape)}, not [{length or 'n'}]")
        return values.ravel()

    def integers(self, name: str, length: int | None = None) -> np.ndarray:
        return _as_integers(name, self.column(name, length))

    def texts(self, name: str, length: int | None = None) -> list[str]:
        values = self.column(name, length).tolist()
        return [x.decode() if isinstance(x, bytes) else str(x) for x in values]

    def boundaries(self, name: str) -> np.ndarray:
        """Where each run starts, and where the last one ends."""
        values = self.integers(name)
        if len(values) < 2 or values[0] != 0 or (np.diff(values) <= 0).any():
            raise ValueError(f"`{name}` must start at 0 and rise with every entry")
        return values


def _as_integers(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "biuf" or (values != np.round(values)).any():
        raise ValueError(f"`{name}` must hold whole numbers")
    return values.astype(np.int64)


def _dataset(pack: _Pack, clouds: list[np.ndarray], fields: Sequence[str]) -> Dataset:
    class_names = pack.texts("class_names")
    labels = pack.integers("labels", len(clouds))
    if not 0 <= labels.min() <= labels.max() < len(class_names):
        raise ValueError(f"`labels` must count from 0 to {len(class_names) - 1}, as its classes do")
    if len(set(class_names)) < len(class_names):
        raise ValueError("two of its `class_names` are the same")
    if empty := [index for index, cloud in enumerate(clouds) if not len(cloud)]:
        raise ValueError(f"its shape {empty[0]} has no points")
    dataset = Dataset(clouds, labels, class_names, _splits(pack, len(clouds)), fields=fields)
    if "part_labels" in pack:
        dataset = _with_parts(pack, dataset)
    if "fold" not in pack:
        return dataset
    # Objects outside the folds belong to classes that the benchmark leaves out.
    dataset = dataset.subset(pack.integers("fold") >= 0)
    return replace(dataset, class_names=class_names[: dataset.labels.max() + 1])


def _splits(pack: _Pack, count: int) -> np.ndarray:
    if "fold" in pack and "split" in pack:
        raise ValueError("it has both `split` and `fold`, so its test shapes are in doubt")
    if "fold" in pack:
        return np.char.add("fold", pack.integers("fold", count).astype(str))
    names = pack.texts("split", count)
    if set(names) == {UNSPLIT}:
        return np.array(names)
    if unknown := [name for name in names if not split_named(name)]:
        raise ValueError(f"its `split` says {unknown[0]!r}, which is neither train nor test")
    return np.array([split_named(name) for name in names])


def _with_parts(pack: _Pack, dataset: Dataset) -> Dataset:
    parts = _by_cloud(pack, _as_integers("part_labels", pack["part_labels"]).astype(np.int32))
    offsets = pack.boundaries("part_offsets")
    if [x.shape for x in parts] != [(len(cloud),) for cloud in dataset.clouds]:
        raise ValueError("`part_labels` must have one entry for each point")
    if len(offsets) != len(dataset.class_names) + 1:
        raise ValueError("`part_offsets` must have one entry more than `class_names`")
    for index, (own, label) in enumerate(zip(parts, dataset.labels, strict=True)):
        if ((own != UNLABELLED) & ((own < offsets[label]) | (own >= offsets[label + 1]))).any():
            raise ValueError(f"its shape {index} has a part that its class does not")
    words = pack.texts("part_names", offsets[-1]) if "part_names" in pack else None
    if words and any(len(word.split(" ")) != 1 for word in words):
        raise ValueError("each of its `part_names` must be one word")
    return replace(dataset, parts=parts, part_offsets=offsets, part_words=words)


def _clouds(pack: _Pack) -> list[np.ndarray]:
    if "points" not in pack and "voxels" in pack:
        grids = pack["voxels"]
        if grids.dtype != np.uint8 or grids.shape[1:] != (math.prod(_GRID) // 8,):
            raise ValueError("`voxels` must be uint8 [n, 4096], from numpy.packbits")
        return [_cell_centres(bits) for bits in grids]
    points = pack["points"]
    if "offsets" not in pack and points.ndim == 3 and points.shape[1] == 3:
        points = points.swapaxes(1, 2)
    if points.ndim != (2 if "offsets" in pack else 3) or points.shape[-1] != 3:
        raise ValueError(
            f"`points` has shape {list(points.shape)}, not [n, 3, N], [n, N, 3], or [total, 3] "
            "with `offsets`"
        )
    precise = np.result_type(points.dtype, np.float32)
    points = points.astype(precise) * precise.type(pack.get("scale", np.ones(1)).item())
    clouds = _by_cloud(pack, y_up_to_z_up(points) if "synsets" in pack else points)
    if precise == np.float32:
        return clouds
    return [(recentred(x) if len(x) else x).astype(np.float32) for x in clouds]


def _with_fields(
    pack: _Pack, clouds: list[np.ndarray], fields: Sequence[str], path: Path
) -> list[np.ndarray]:
    """A field is an array with a number for each point."""
    if not fields:
        return clouds
    shape = (sum(map(len, clouds)),) if "offsets" in pack else (len(clouds), len(clouds[0]))
    stored = {name: x for name, x in pack.items() if x.shape == shape and x.dtype.kind in "biuf"}
    if "synsets" in pack and stored.keys() >= set(NORMALS):
        turned = y_up_to_z_up(np.stack([stored[name] for name in NORMALS], -1))
        stored |= zip(NORMALS, np.moveaxis(turned, -1, 0), strict=True)
    values = np.stack(Fields(stored).take(fields, path, None), -1, dtype=np.float32)
    pairs = zip(clouds, _by_cloud(pack, values.reshape(*shape, -1)), strict=True)
    return [np.hstack(pair) for pair in pairs]


def _by_cloud(pack: _Pack, values: np.ndarray) -> list[np.ndarray]:
    """Splits an array that has an entry for each point."""
    if "offsets" in pack:
        offsets = pack.boundaries("offsets")
        if offsets[-1] != len(values):
            raise ValueError(f"`offsets` ends at {offsets[-1]}, but there are {len(values)} points")
        return np.split(values, offsets[1:-1])
    # Packs may store points sorted, even by part, which a model could learn from their order.
    rng = np.random.default_rng(0)
    return [cloud[rng.permutation(len(cloud))] for cloud in values]


def _cell_centres(bits: np.ndarray) -> np.ndarray:
    cells = np.unravel_index(np.flatnonzero(np.unpackbits(bits).view(bool)), _GRID)
    return np.stack(cells, axis=1).astype(np.float32) + 0.5


def cached(
    files: Iterable[Path],
    read_files: Callable[[], Dataset],
    reading: str = "",
    fields: Sequence[str] = (),
) -> Dataset:
    """Reads a data set's files once, and from then on a pack, until any of them changes.

    `reading` tells apart different ways to read the same files.
    """
    stats = [(str(path.absolute()), path.stat()) for path in files]
    listing = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    key = hashlib.sha256(
        repr((edge3d.__version__, listing, reading, *fields)).encode()
    ).hexdigest()[:32]
    path = cache_folder() / "data" / f"{key}.npz"
    with suppress(Error):
        return read(path, fields)
    dataset = read_files()
    with suppress(Error):  # A cache that cannot be written only costs time.
        _write(path, dataset)
    return dataset


def _write(path: Path, dataset: Dataset) -> None:
    parts: dict[str, Any] = {}
    if dataset.parts is not None:
        parts = {"part_labels": np.concatenate(dataset.parts), "part_offsets": dataset.part_offsets}
    if dataset.part_words:
        parts["part_names"] = dataset.part_words
    points = np.concatenate(dataset.clouds)
    parts |= zip(dataset.fields, points.T[3:], strict=True)
    with replacing(path) as file:
        np.savez(
            file,
            points=points[:, :3],
            offsets=np.cumsum([0, *map(len, dataset.clouds)]),
            labels=dataset.labels,
            class_names=dataset.class_names,
            split=dataset.splits,
            **parts,
        )
