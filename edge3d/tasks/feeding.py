"""Turns the clouds of files and data sets into an engine's input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edge3d.errors import Error
from edge3d.io.clouds import recentred
from edge3d.manifest import GRID, POINTS_FIRST, XYZ, Port
from edge3d.ops import voxelize


def as_input(ports: Sequence[Port], clouds: Sequence[np.ndarray]) -> dict[str, Any]:
    """From clouds [N, 3]: a list of them in the model's layout, or a batch of grids."""
    port, *others = ports
    if not others and port.fields == XYZ:
        clouds = [recentred(cloud) if port.is_centred else cloud for cloud in clouds]
        return {port.name: [x if port.layout == POINTS_FIRST else x.T for x in clouds]}
    side, *sides = port.shape[2:] if port.layout == GRID else [None]
    if not others and isinstance(side, int) and sides == [side, side]:
        return {port.name: np.concatenate([voxelize(recentred(x)[None], side) for x in clouds])}
    raise Error(
        f"the model takes {'; '.join(map(str, ports))}, not one cloud of x, y and z or one cubic "
        f"grid. If it is a cloud, say so with `build --cloud {port.name}:BNC` or BCN. Otherwise "
        "run it through edge3d.Engine."
    )


def as_batch(ports: Sequence[Port], clouds: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """The same as one array, for clouds of one size."""
    feeds = as_input(ports, clouds)
    return {port.name: np.ascontiguousarray(feeds[port.name], port.dtype) for port in ports}
