"""The inputs on which two networks are compared: made-up ones of many kinds, and the user's own."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from edge3d.backends.base import Feeds, Shapes
from edge3d.checking.inputs import check_shapes, made_up
from edge3d.errors import Error
from edge3d.files import StrPath
from edge3d.io import SUFFIXES, without_missing_returns
from edge3d.io.frames import holds_frames, read_frames
from edge3d.manifest import CHANNELS_FIRST, GRID, Port
from edge3d.tasks.feeding import as_batch, fields_of, read_arrays, read_cloud

MAX_USERS_FILES = 64

Item = TypeVar("Item")

# Given an input's name and a shape, the closest shape that the network takes.
NearestShape = Callable[[str, Sequence[int]], list[int]]


@dataclass(frozen=True)
class Case:
    name: str
    draw: Callable[[np.random.Generator], Feeds]
    is_users: bool = False


def _unchanged(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rows


def _duplicated(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rows[rng.integers(len(rows) // 3 + 1, size=len(rows))]


def _zero_padded(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(np.arange(len(rows))[:, None] <= len(rows) // 2, rows, 0)


def _partly_absent(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    is_absent = rng.random(len(rows)) < 0.3
    is_absent[0], is_absent[-1] = True, False
    return np.where(is_absent[:, None], np.nan, rows)


@dataclass(frozen=True)
class _Kind:
    name: str
    size: float = 1  # Of each free axis, beside the usual.
    scale: float = 1
    offset: float = 0  # The farthest that a cloud lies from the origin.
    has_colours: bool = False  # Whether all but the first cloud's coordinates run from 0 to 255.
    change: Callable[[np.ndarray, np.random.Generator], np.ndarray] = _unchanged  # Of [N, C].


_KINDS = (
    _Kind("an input of unit size"),
    _Kind("a very small input", size=0.02),
    _Kind("a small input", size=0.3),
    _Kind("a large input", size=1.6),
    _Kind("an object in metres", scale=4, offset=20, has_colours=True),
    _Kind("a scene in metres", scale=80),
    _Kind("an input in millimetres", scale=2000),
    _Kind("an input with duplicates", change=_duplicated, has_colours=True),
    _Kind("an input padded with zeros", change=_zero_padded),
    _Kind("a cloud with absent points", change=_partly_absent),
)

# A sweep has one scale, and stock ONNX Runtime takes a second over each, however few its points.
_SWEEP_KINDS = (
    _Kind("a street", size=0.1),
    _Kind("a street with absent points", size=0.3, change=_partly_absent),
)


def made_up_cases(
    ports: Sequence[Port],
    shapes: Shapes | None = None,
    nearest: NearestShape = lambda name, shape: list(shape),
    *,
    fp16: bool = False,
) -> list[Case]:
    """Of one item each, unless `shapes` or the model say otherwise. The first is the plainest."""
    check_shapes(ports, shapes or {})
    usual = {x.name: (shapes or {}).get(x.name) or nearest(x.name, x.usual_shape()) for x in ports}

    def draw(kind: _Kind, rng: np.random.Generator) -> Feeds:
        feeds = {}
        for index, port in enumerate(ports):
            shape = [
                size if axis == 0 or isinstance(stated, int) else max(round(size * kind.size), 1)
                for axis, (size, stated) in enumerate(
                    zip(usual[port.name], port.shape, strict=True)
                )
            ]
            values = made_up(port, shape if kind.size == 1 else nearest(port.name, shape), rng)
            feeds[port.name] = _of_kind(values, port, kind, rng, is_first=index == 0)
        return feeds

    may_pad = all(port.absent_rows_safe for port in ports)
    return [
        Case(kind.name, functools.partial(draw, kind))
        for kind in (_SWEEP_KINDS if any(port.bounds for port in ports) else _KINDS)
        if (may_pad or kind.change is not _partly_absent)
        # Float16 ends at 65,504, and a model of unit size has no meaning there either.
        and not (fp16 and kind.scale > 100)
    ]


def _of_kind(
    values: np.ndarray, port: Port, kind: _Kind, rng: np.random.Generator, *, is_first: bool
) -> np.ndarray:
    if values.dtype.kind != "f" or values.ndim < 2 or port.categories:
        return values
    if port.layout == GRID:  # Empty cells may be 0 or -1, and a grid may hold any numbers.
        empty = rng.choice([0, -1])
        grid = np.where(values, 1, empty) if kind.scale == 1 else rng.standard_normal(values.shape)
        return grid.astype(port.dtype)
    values = np.ascontiguousarray(
        np.moveaxis(values, 2, 1) if port.layout == CHANNELS_FIRST else values
    )
    items = (values * kind.scale).reshape(len(values), values.shape[1], -1)
    coordinates = 3 if port.is_cloud and is_first else 0
    if kind.has_colours:
        items[..., coordinates:] = rng.integers(256, size=items[..., coordinates:].shape)
    items[..., :coordinates] += kind.offset * rng.uniform(-1, 1, coordinates)
    values = np.stack([kind.change(rows, rng) for rows in items]).reshape(values.shape)
    return np.ascontiguousarray(
        np.moveaxis(values, 1, 2) if port.layout == CHANNELS_FIRST else values, port.dtype
    )


def users_files(path: StrPath | None) -> list[Path]:
    """The file itself, or an even selection from all the files below a folder."""
    if path is None:
        return []
    if not Path(path).is_dir() or Path(path, "metadata.yaml").is_file():  # That is a bag.
        return [Path(path)]
    files = sorted(
        file
        for file in Path(path).rglob("*")
        if file.suffix.lower() in {*SUFFIXES, ".npz"} and not file.name.startswith(".")
    )
    if not files:
        raise Error(f"{path} holds no cloud, .npy or .npz file. Give the model's own inputs.")
    return _evenly(files)


def users_cases(
    ports: Sequence[Port],
    path: StrPath | None,
    nearest: NearestShape = lambda name, shape: list(shape),
) -> Iterator[Case]:
    files = users_files(path)
    if len(files) > 1 or not files or not holds_frames(files[0]):
        for file in files:
            yield Case(str(file), functools.partial(_read, ports, file, nearest), is_users=True)
        return
    frames = read_frames(files[0], fields=fields_of(ports))
    step = -(-(frames.count or 1) // MAX_USERS_FILES)
    for frame in itertools.islice(frames, 0, step * MAX_USERS_FILES, step):
        feeds = functools.partial(_feeds, ports, without_missing_returns(frame.points), nearest)
        yield Case(f"frame {frame.index} of {path}", feeds, is_users=True)


def users_items(
    ports: Sequence[Port],
    path: StrPath,
    nearest: NearestShape = lambda name, shape: list(shape),
) -> list[Feeds]:
    """An even selection of the user's inputs, with each item of a saved batch on its own."""
    rng = np.random.default_rng(0)
    items: list[Feeds] = []
    is_batched = all(port.has_free_batch for port in ports)
    for case in users_cases(ports, path, nearest):
        feeds = case.draw(rng)
        count = len(feeds[ports[0].name]) if is_batched else 0
        items += [{x: y[i : i + 1] for x, y in feeds.items()} for i in range(count)] or [feeds]
    return _evenly(items)


def _evenly(items: list[Item]) -> list[Item]:
    count = min(len(items), MAX_USERS_FILES)
    return [items[index * len(items) // count] for index in range(count)]


def _read(
    ports: Sequence[Port], file: Path, nearest: NearestShape, rng: np.random.Generator
) -> Feeds:
    if (feeds := read_arrays(ports, file)) is not None:
        return feeds
    return _feeds(ports, read_cloud(ports, file), nearest, rng)


def _feeds(
    ports: Sequence[Port], cloud: np.ndarray, nearest: NearestShape, rng: np.random.Generator
) -> Feeds:
    port = ports[0]
    if port.is_cloud:  # The model, or the plan, may not take this many points.
        shape = [len(cloud) if isinstance(size, str) else size for size in port.shape]
        count = nearest(port.name, [1, *shape[1:]])[port.point_axis]
        if count != len(cloud):
            cloud = cloud[np.sort(rng.choice(len(cloud), count, replace=count > len(cloud)))]
    batch = port.usual_shape()[0]
    choices = next((len(x.categories) for x in ports if x.categories and x.default is None), 0)
    return as_batch(
        ports, [cloud] * batch, [int(rng.integers(choices))] * batch if choices else None
    )
