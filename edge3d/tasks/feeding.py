"""Turns the clouds of files, data sets and sensors into an engine's inputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edge3d.errors import Error, explained
from edge3d.files import StrPath
from edge3d.io import read_points, without_missing_returns
from edge3d.io.clouds import recentred
from edge3d.manifest import GRID, POINTS_FIRST, XYZ, Port
from edge3d.ops import voxelize
from edge3d.runtime.inputs import CategoryInput

Categories = Sequence[str] | Sequence[int] | None  # A name or an index for each cloud.


def fields_of(ports: Sequence[Port]) -> list[str]:
    """What the inputs need of each point, after x, y and z."""
    return [*dict.fromkeys(name for port in ports for name in port.fields if name not in XYZ)]


def read_cloud(ports: Sequence[Port], path: StrPath, **options: Any) -> np.ndarray:
    """A file's points with those fields. `options` are those of `read_points`."""
    return without_missing_returns(read_points(path, fields=fields_of(ports), **options))


def read_arrays(ports: Sequence[Port], file: Path) -> dict[str, np.ndarray] | None:
    """A .npz with an array for each input, or a .npy that is the only input as it stands."""
    if file.suffix.lower() not in (".npy", ".npz"):
        return None
    with explained(f"cannot read {file}", "Save it with numpy.save or numpy.savez."):
        saved = np.load(file)
        arrays = {ports[0].name: saved} if isinstance(saved, np.ndarray) else dict(saved)
    feeds = {}
    for port in ports:
        array = arrays.get(port.name, np.empty(0))
        array = array if array.ndim == len(port.shape) else array[None]
        if array.size and array.dtype.kind in "biuf" and port.accepts(array.shape):
            feeds[port.name] = np.ascontiguousarray(array, port.dtype)
    if len(feeds) < len(ports) and not isinstance(saved, np.ndarray):
        raise Error(f"{file} must hold these arrays: {'; '.join(map(str, ports))}. Save it again.")
    return feeds if len(feeds) == len(ports) else None


def takes_clouds(ports: Sequence[Port]) -> bool:
    """Whether `as_input` can make every input."""
    return all(port.is_cloud or port.categories or _cube_side(port) for port in ports)


def _cube_side(port: Port) -> int | None:
    side, *sides = port.shape[2:] if port.layout == GRID else [None]
    return side if isinstance(side, int) and sides == [side, side] else None


def check_category(ports: Sequence[Port], category: str | None) -> None:
    """Refuses one that the inputs do not know, or the lack of one that they need."""
    choosers = [port for port in ports if port.categories]
    if category is not None and not choosers:
        raise Error("this engine takes no category. Leave --category out.")
    for port in choosers:
        _categories(port, None if category is None else [category], 1)


def as_input(
    ports: Sequence[Port], clouds: Sequence[np.ndarray], categories: Categories = None
) -> dict[str, Any]:
    """From clouds [N, 3 + fields_of(ports)]: lists of them in each input's layout, or grids."""
    names = XYZ + fields_of(ports)
    if narrow := [x for x in clouds if x.shape[1] < len(names)]:
        raise Error(
            f"the model takes {', '.join(names)} of each point, and the data has "
            f"{narrow[0].shape[1]} values. Give data with those fields."
        )
    feeds: dict[str, Any] = {}
    for port in ports:
        if port.is_cloud:
            columns = [*map(names.index, port.fields)]
            feeds[port.name] = [_laid_out(port, cloud, columns) for cloud in clouds]
        elif port.categories:
            feeds[port.name] = _categories(port, categories, len(clouds))
        elif side := _cube_side(port):
            grids = [voxelize(recentred(x[:, :3])[None], side) for x in clouds]
            feeds[port.name] = np.concatenate(grids)
        else:
            raise Error(
                f"the model takes {port}, which is not known to be a cloud, a cubic grid or a "
                f"category. If it is one, say so with `build --cloud {port.name}:BNC` or BCN, or "
                "with --fields or --categories. Otherwise give it as a .npy or .npz file."
            )
    return feeds


def as_batch(
    ports: Sequence[Port], clouds: Sequence[np.ndarray], categories: Categories = None
) -> dict[str, np.ndarray]:
    """The same as arrays, for clouds of one size. The first category serves if none is given."""
    has_no_default = any(port.categories and port.default is None for port in ports)
    feeds = as_input(ports, clouds, categories or ([0] * len(clouds) if has_no_default else None))
    return {port.name: np.ascontiguousarray(feeds[port.name], port.dtype) for port in ports}


def _laid_out(port: Port, cloud: np.ndarray, columns: list[int]) -> np.ndarray:
    if columns != [*range(cloud.shape[1])]:
        cloud = cloud[:, columns]
    if port.is_centred and cloud.dtype != np.float32:
        cloud = recentred(cloud)
    return cloud if port.layout == POINTS_FIRST else cloud.T


def _categories(port: Port, given: Categories, count: int) -> np.ndarray:
    if given is None and port.default is None:
        raise Error(
            f"the model needs to be told the object's {port.name}. Give --category, with one of: "
            f"{', '.join(port.categories)}."
        )
    return CategoryInput(port).prepare([port.default] * count if given is None else given)
