"""The range of input shapes that a plan is built for."""

from collections.abc import Sequence

import onnx_ir as ir

from edge3d.backends.base import ShapeRange
from edge3d.errors import Error
from edge3d.graph.memory import largest_tensor
from edge3d.manifest import USUAL_POINTS, Port

Bounds = tuple[list[int], list[int], list[int]]  # The smallest, usual and largest shapes.

_BATCH, _SWEEP = 32, 2**18  # A sweep of a 128-beam LiDAR.
_LARGE_OBJECT = 2**14
# In one tensor. TensorRT refuses 2^31, and sets memory aside for the largest shapes: 1 GB for this.
_MOST_ELEMENTS = 2**28


def shape_ranges(graph: ir.Graph, inputs: Sequence[Port], asked: ShapeRange) -> dict[str, Bounds]:
    """For each input that has a free axis. The defaults shrink until the widest tensor fits."""

    def ranges(batch: int, points: int) -> dict[str, Bounds]:
        return {x.name: shape_range(x, asked, batch, points) for x in inputs if x.is_dynamic}

    def widest(batch: int, points: int) -> int:
        return largest_tensor(graph, {name: x[2] for name, x in ranges(batch, points).items()})

    batch, points = _BATCH, _SWEEP
    while (size := widest(batch, points)) > _MOST_ELEMENTS:
        points_matter = points > USUAL_POINTS and widest(batch, points // 2) < size
        if points_matter and (points > _LARGE_OBJECT or batch == 1):
            points //= 2
        elif batch > 1:
            batch //= 2
        else:
            break
    return ranges(batch, points)


def shape_range(port: Port, shapes: ShapeRange, batch: int, points: int) -> Bounds:
    """Up to `batch` clouds of `points`, unless something else was asked for."""
    low, usual, high = (
        given.get(port.name) for given in (shapes.smallest, shapes.usual, shapes.largest)
    )
    default = port.usual_shape()
    axes = []
    for axis, size in enumerate(port.shape):
        asked = [shape[axis] for shape in (low, usual, high) if shape]
        if asked != sorted(asked):
            raise Error(
                f"the shapes of {port.name} must grow from --min-shapes to --opt-shapes to "
                "--max-shapes."
            )
        if isinstance(size, int):
            least = most = size
        elif axis == 0:
            least, most = 1, batch
        elif port.is_cloud:
            least, most = 1, points
        else:  # Nothing says what else such a model can take.
            least, most = min(asked or [default[axis]]), max(asked or [default[axis]])
        least = low[axis] if low else min([least, *asked])
        most = high[axis] if high else max([most, *asked])
        axes.append((least, usual[axis] if usual else min(max(default[axis], least), most), most))
    smallest, typical, largest = map(list, zip(*axes, strict=True))
    return smallest, typical, largest
