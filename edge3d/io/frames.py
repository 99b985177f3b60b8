"""Whole drives: each cloud of a bag, a folder or an HDF5 file in turn, in constant memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

import numpy as np

from edge3d.errors import Error, explained
from edge3d.files import StrPath
from edge3d.io import SUFFIXES, Columns, bags, folders, hdf5, messages, read_geometry, reading
from edge3d.io.geometry import Geometry

# Calibration, poses and notes come in these, so they count only in a folder of nothing else.
_TEXT = {".txt", ".csv", ".tsv"}


@dataclass(frozen=True)
class Frame:
    points: np.ndarray  # As `read_points` gives them.
    stamp_ns: int | None  # Since 1970, where the recording says.
    frame_id: str  # Of the coordinates. Empty, except in a bag.
    index: int  # Its place in the recording, where empty and damaged ones count too.
    file: str

    @property
    def stamp(self) -> float | None:
        """In seconds."""
        return None if self.stamp_ns is None else self.stamp_ns / 10**9


@dataclass(frozen=True)
class _Entry:
    file: StrPath
    name: str  # For a message.
    read: Callable[[], tuple[Geometry | None, int | None, str]]  # With its stamp and frame id.


class Frames(Iterator[Frame]):
    def __init__(self, frames: Iterator[Frame], count: int) -> None:
        self._frames = frames
        self.count = count  # That the recording holds, with the empty and the damaged.

    def __next__(self) -> Frame:
        return next(self._frames)


def holds_frames(path: StrPath) -> bool:
    return Path(path).is_dir() or Path(path).suffix.lower() in (*bags.SUFFIXES, *hdf5.SUFFIXES)


def read_frames(
    path: StrPath,
    topic: str | None = None,
    fields: Sequence[str] = (),
    *,
    layout: str | None = None,
    columns: Columns = None,
    intensity_max: float | None = None,
    on_damage: Callable[[Error], object] | None = None,
) -> Frames:
    """Each cloud in turn. One with no points is passed over, and any other file is one frame.

    Args:
        on_damage: is given the error of a frame that cannot be read, and reading goes on where it
            can. Without it, that error is raised, after the frames before it.

    The other arguments are those of `read_points`.
    """
    with explained(f"cannot read {path}", "Check the path."):
        Path(path).stat()
    with reading(path):
        entries, count = _entries(Path(path), topic, layout, columns)

    def frames() -> Iterator[Frame]:
        for index, entry in enumerate(entries):
            try:
                with explained(f"{entry.name} is damaged"), np.errstate(invalid="ignore"):
                    geometry, stamp_ns, frame_id = entry.read()
            except Error as error:
                if on_damage is None:
                    raise
                on_damage(error)
                continue
            if geometry is not None:
                with reading(entry.name):
                    points = geometry.points(entry.name, fields, intensity_max)
                if len(points):
                    yield Frame(points, stamp_ns, frame_id, index, str(entry.file))

    return Frames(frames(), count)


def _entries(
    path: Path, topic: str | None, layout: str | None, columns: Columns
) -> tuple[Iterator[_Entry], int]:
    if bags.is_bag(path):
        bag = bags.Bag(path, topic)
        return _messages(path, bag), bag.count
    if path.suffix.lower() in hdf5.SUFFIXES:
        with hdf5.opened(path) as stored:
            return _stored_clouds(path), len(stored)

    def read(file: Path, stamp_ns: int | None) -> tuple[Geometry | None, int | None, str]:
        is_empty = file != path and not file.stat().st_size
        geometry = None if is_empty else read_geometry(file, layout=layout, columns=columns)
        return geometry, stamp_ns, ""

    files = _sweeps_in(path) if path.is_dir() else [path]
    stamped = zip(files, folders.stamps_of(files[0].parent, files), strict=True)
    return (_Entry(x, str(x), partial(read, x, stamp)) for x, stamp in stamped), len(files)


def _messages(path: Path, bag: bags.Bag) -> Iterator[_Entry]:
    def read(message: messages.Message) -> tuple[Geometry | None, int, str]:
        scan = messages.decode(message)
        return scan.geometry(), scan.stamp_ns, scan.frame_id

    index = -1
    try:
        for index, message in enumerate(bag.messages()):
            yield _Entry(path, f"message {index} of {path}", partial(read, message))
    except Exception as fault:
        yield _Entry(path, f"{path}, from message {index + 1} on,", partial(_raise, fault))


def _raise(fault: Exception) -> NoReturn:
    raise fault


def _stored_clouds(path: Path) -> Iterator[_Entry]:
    def read(file: hdf5.Clouds, index: int) -> tuple[Geometry, None, str]:
        return file.geometry(index), None, ""

    with hdf5.opened(path) as file:
        for index in range(len(file)):
            yield _Entry(path, f"cloud {index} of {path}", partial(read, file, index))


def _sweeps_in(folder: Path) -> list[Path]:
    files = folders.files_in(folder, SUFFIXES)
    if not files:
        raise Error(f"{folder} holds no clouds. Give the folder that the sweeps themselves are in.")
    return [file for file in files if file.suffix.lower() not in _TEXT] or files
