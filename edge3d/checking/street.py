"""A simulated sweep of a street. A detector finds nothing in furniture, so this checks it."""

import numpy as np

from edge3d.tasks.detect.boxes import in_box_frame, turned

_SENSOR_HEIGHT = 1.73
_BEAMS = np.radians(np.linspace(2, -24, 64))
_REACH = 80.0


def street(
    count: int, rng: np.random.Generator, ground_level: float = -_SENSOR_HEIGHT
) -> tuple[np.ndarray, np.ndarray]:
    """float32 points [count, 3] from a spinning 64-beam sensor, and the boxes of its cars [M, 7].

    A beam that meets nothing leaves an absent point.
    """
    slots = [(x, y) for x in range(-36, 37, 9) for y in (-7.0, -3.5, 3.5, 7.0)]
    places = rng.permutation(slots)[:12] + rng.uniform(-0.4, 0.4, (12, 2))
    sizes = np.array([4.0, 1.65, 1.5]) * rng.uniform(0.95, 1.05, (12, 3))
    yaws = rng.normal(0, 0.1, 12) + np.pi * (places[:, 1] > 0)
    cars = np.column_stack([places, sizes[:, 2] / 2 - _SENSOR_HEIGHT, sizes, yaws])
    ground = np.array([0, 0, -_SENSOR_HEIGHT - 0.5, 1000, 1000, 1, 0])
    walls = [np.array([0, y, 0, 120, 1, 12, 0]) for y in (-14, 16)]

    elevations = _BEAMS[np.arange(count) * len(_BEAMS) // count]
    bearings = np.linspace(0, 2 * np.pi * len(_BEAMS), count) + rng.uniform(0, 1)
    rays = turned(np.column_stack([np.cos(elevations), 0 * bearings, np.sin(elevations)]), bearings)
    distances = np.min([_distances(rays, solid) for solid in (ground, *walls)], axis=0)
    for car in cars:
        toward = np.flatnonzero(rays @ car[:3] > np.sqrt(max(car[:3] @ car[:3] - 2.6**2, 0)))
        for part in _parts(car):
            distances[toward] = np.minimum(distances[toward], _distances(rays[toward], part))
    distances = np.where(distances < _REACH, distances + rng.normal(0, 0.015, count), np.nan)
    points = rays * distances[:, None]
    for placed in (points, cars):
        placed[:, 2] += ground_level + _SENSOR_HEIGHT
    return points.astype(np.float32), cars.astype(np.float32)


def _parts(car: np.ndarray) -> list[np.ndarray]:
    """A body clear of the ground, and a cabin."""
    shares = [(0, -0.1, 0.97, 0.96, 0.45), (-0.1, 0.3, 0.5, 0.8, 0.38)]
    return [
        np.array([*car[:3] + turned(car[3:6] * [ahead, 0, up], car[6]), *car[3:6] * sides, car[6]])
        for ahead, up, *sides in shares
    ]


def _distances(rays: np.ndarray, box: np.ndarray) -> np.ndarray:
    """From the origin along each ray to the box, or infinity."""
    origin, steps = in_box_frame(np.zeros(3), box), turned(rays, -box[6]).T
    with np.errstate(divide="ignore"):
        first, second = ((side * box[3:6] / 2 - origin)[:, None] / steps for side in (-1, 1))
    enters, leaves = np.minimum(first, second).max(0), np.maximum(first, second).min(0)
    return np.where((enters > 0) & (enters < leaves), enters, np.inf)
