"""From a LiDAR sweep or a bag to labelled objects, drawn from above.

    python examples/lidar_objects.py sweep.bin --picture scene.png

Needs SciPy, and Matplotlib for the picture. The sweep must be in metres with z up. The model knows
only Sydney's 14 street classes, so it gives one of those to a wall or a bush too.
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy import ndimage

import edge3d
from edge3d.tasks.classify import probabilities

NEAREST, FARTHEST = 2.5, 40.0  # Nearer points are the vehicle itself, or missing returns at zero.
GROUND_CELL, GROUND_CLEARANCE = 1.0, 0.25
OBJECT_CELL = 0.25
FEWEST_POINTS, LEAST_HEIGHT, LONGEST_SIDE = 30, 0.6, 13.0

seconds: dict[str, list[float]] = defaultdict(list)


@contextmanager
def stage(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    seconds[name].append(time.perf_counter() - started)


def cells(xyz: np.ndarray, size: float) -> tuple[np.ndarray, int]:
    """Each point's cell in a square map, and that map's side. `xyz` is [3, N]."""
    side = int(2 * FARTHEST / size) + 1
    x, y = ((xyz[:2] + FARTHEST) / size).astype(np.int32)
    return x * side + y, side


def above_ground(points: np.ndarray) -> np.ndarray:
    xyz = np.ascontiguousarray(points.T, np.float32)
    squared_range = xyz[0] ** 2 + xyz[1] ** 2
    xyz = xyz.compress((squared_range > NEAREST**2) & (squared_range < FARTHEST**2), axis=1)
    cell, side = cells(xyz, GROUND_CELL)
    lowest = np.full(side * side, np.inf, np.float32)
    np.minimum.at(lowest, cell, xyz[2])
    # A cell under a car shows no ground, but one beside it does.
    ground = ndimage.minimum_filter(lowest.reshape(side, side), 3).ravel()
    return xyz.compress(xyz[2] > ground[cell] + GROUND_CLEARANCE, axis=1)


def clusters(xyz: np.ndarray) -> list[np.ndarray]:
    """Groups of touching cells, seen from above, that are the size of an object."""
    cell, side = cells(xyz, OBJECT_CELL)
    occupied = np.zeros(side * side, bool)
    occupied[cell] = True
    owner = ndimage.label(occupied.reshape(side, side), np.ones((3, 3)))[0].ravel()[cell]
    ordered = xyz.take(np.argsort(owner.astype(np.uint16), kind="stable"), axis=1)
    groups = np.split(ordered, np.cumsum(np.bincount(owner)), axis=1)
    sized = ((group, np.ptp(group, axis=1)) for group in groups if group.shape[1] >= FEWEST_POINTS)
    return [
        group.T for group, size in sized if size[2] >= LEAST_HEIGHT and size.max() <= LONGEST_SIDE
    ]


def draw(points: np.ndarray, objects: list[np.ndarray], names: list[str], path: str) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    figure = Figure((11, 11), layout="constrained")
    axes = figure.subplots()
    axes.scatter(*points[:, :2].T, s=0.2, color="0.8", linewidths=0)
    for index, name in enumerate(sorted(set(names))):
        own = np.concatenate([x for x, label in zip(objects, names, strict=True) if label == name])
        colour = colormaps["tab20"](2 * index % 20 + index // 10)
        axes.scatter(
            *own[:, :2].T, s=3, color=colour, linewidths=0, label=f"{name} ({names.count(name)})"
        )
    limits = (-FARTHEST, FARTHEST)
    axes.set(aspect="equal", xlim=limits, ylim=limits, xlabel="x (m)", ylabel="y (m)")
    axes.legend(markerscale=5, loc="upper left")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep")
    parser.add_argument("--topic", help="of a bag with several")
    parser.add_argument("--picture")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        edge3d.build(
            "voxnet-binary-sydney",
            plan := Path(folder, "engine.plan"),
            int1=True,
            backend="onnxruntime",
        )
        engine = edge3d.Engine(plan, threads=1)
    points = edge3d.read_points(arguments.sweep, topic=arguments.topic)
    for _ in range(9):  # Again and again, as on a vehicle, to time it warm.
        with stage("remove the ground"):
            standing = above_ground(points)
        with stage("cluster"):
            objects = clusters(standing)
        if not objects:
            raise SystemExit("No object stands in this sweep. Is it in metres, with z up?")
        with stage("classify"):
            shares = probabilities(engine(objects))
    names = [
        engine.labels[best] if shares[i, best] >= 0.5 else "unsure"
        for i, best in enumerate(shares.argmax(1))
    ]

    print(f"{len(points)} points, {len(objects)} objects: {dict(Counter(names).most_common())}")
    milliseconds = {name: 1e3 * statistics.median(times) for name, times in seconds.items()}
    for name, value in [*milliseconds.items(), ("in all", sum(milliseconds.values()))]:
        print(f"{name:18} {value:5.1f} ms")
    if arguments.picture:
        draw(points, objects, names, arguments.picture)


if __name__ == "__main__":
    try:
        main()
    except edge3d.Error as error:
        raise SystemExit(str(error)) from None
