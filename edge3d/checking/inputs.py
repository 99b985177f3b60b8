"""Inputs that edge3d makes up, to check and time an engine.

Binary kernels skip empty space, so their speed depends on the data. Clouds and grids here are
therefore the surfaces of furniture-like objects, or sweeps of a street, not noise.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from edge3d.checking.street import street
from edge3d.errors import Error
from edge3d.manifest import GRID, Port
from edge3d.runtime.inputs import encoded_categories

if TYPE_CHECKING:
    from edge3d.runtime.engine import Engine

Box = tuple[Sequence[float], Sequence[float]]  # Opposite corners.


def surface_points(boxes: Sequence[Box], count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, 3], spread evenly over the boxes' faces."""
    low, high = np.array(boxes).transpose(1, 0, 2)
    sides = high - low
    areas = (sides.prod(1, keepdims=True) / sides).ravel()
    box, axis = np.divmod(rng.choice(len(areas), count, p=areas / areas.sum()), 3)
    within = rng.random((count, 3))
    within[np.arange(count), axis] = rng.integers(2, size=count)
    return low[box] + within * sides[box]


def chair(count: int, rng: np.random.Generator) -> np.ndarray:
    """In metres, z up."""
    legs = [((x, y, 0), (x + 0.04, y + 0.04, 0.43)) for x in (0, 0.41) for y in (0, 0.41)]
    seat, back = ((0, 0, 0.43), (0.45, 0.45, 0.47)), ((0, 0.41, 0.47), (0.45, 0.45, 0.92))
    return surface_points([*legs, seat, back], count, rng)


def random_object(count: int, rng: np.random.Generator) -> np.ndarray:
    """A few slabs and bars at a random heading, within about the unit ball."""
    centres, halves = rng.uniform(-0.3, 0.3, (5, 3)), 0.02 + 0.4 * rng.random((5, 3)) ** 2
    points = surface_points(list(zip(centres - halves, centres + halves, strict=True)), count, rng)
    angle = rng.uniform(0, 2 * np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    return points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def check_shapes(ports: Sequence[Port], shapes: Mapping[str, Sequence[int]]) -> None:
    by_name = {port.name: port for port in ports}
    for name, shape in shapes.items():
        if name not in by_name or not by_name[name].accepts(tuple(shape)) or min(shape) < 1:
            wanted = "; ".join(map(str, ports))
            raise Error(f"{name}:{'x'.join(map(str, shape))} does not fit the model's {wanted}.")


def make_feeds(
    ports: Sequence[Port],
    rng: np.random.Generator,
    batch: int = 1,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> dict[str, np.ndarray]:
    check_shapes(ports, shapes or {})
    return {
        port.name: made_up(port, (shapes or {}).get(port.name) or port.usual_shape(batch), rng)
        for port in ports
    }


def feeds_for(
    engine: "Engine",
    rng: np.random.Generator,
    batch: int,
    shapes: Mapping[str, Sequence[int]] | None,
) -> dict[str, np.ndarray]:
    """As `make_feeds`, with default shapes held to the range that the engine's plan takes."""
    ports = engine.manifest.inputs
    usual = {x.name: engine.runner.nearest_shape(x.name, x.usual_shape(batch)) for x in ports}
    return make_feeds(ports, rng, shapes={**usual, **(shapes or {})})


def made_up(port: Port, shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    values: np.ndarray
    if port.categories:
        values = encoded_categories(port, rng.integers(len(port.categories), size=shape[0]))
    elif not port.dtype.startswith("float"):
        values = rng.integers(2, size=shape)
    elif port.bounds:
        (*_, floor), (*_, ceiling) = port.bounds
        ground = floor + (ceiling - floor) / 3
        values = np.stack([street(shape[1], rng, ground)[0] for _ in range(shape[0])])
    elif port.is_cloud:
        count = shape[port.point_axis]
        values = rng.random((shape[0], count, len(port.fields)))
        if port.has_coordinates:
            values[..., :3] = [random_object(count, rng) for _ in range(shape[0])]
        values = np.moveaxis(values, 1, port.point_axis)
    elif port.layout == GRID:
        values = np.stack([_random_grid(shape[2:], rng)[None] for _ in range(shape[0])])
    else:
        values = rng.standard_normal(shape)
    return np.ascontiguousarray(values, port.dtype)


def _random_grid(sides: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    points = random_object(8 * max(sides) ** 2, rng)
    return np.histogramdd(points, sides)[0] > 0
