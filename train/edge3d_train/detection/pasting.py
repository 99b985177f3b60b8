"""Makes new scenes by standing other sweeps' objects on a sweep's free ground.

After Yan et al., "SECOND" (2018). An object is turned about the sensor on its way, so that it still
shows the sensor the side that was scanned.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge3d.tasks.detect.boxes import contains, in_box_frame, overlaps, turned
from edge3d.tasks.detect.scene import Scene

_SKIN = 0.08  # Labels are drawn so tightly that an object's points stick out by this much.
_LEAST_POINTS = 5
_CELL, _REACH = 0.5, 80.0  # Of the map of free ground.
_SHADOW = 8.0  # How far behind a pasted object the background is cleared.
_TRIES = 4  # Places tried for each object that is wanted.
_FOOTPRINT = np.stack(np.meshgrid(np.linspace(-0.5, 0.5, 9), [-0.5, -0.2, 0.2, 0.5]), -1).reshape(
    -1, 2
)


@dataclass(frozen=True)
class Cutout:
    points: np.ndarray  # In the box's frame.
    box: np.ndarray
    label: int  # Negative for a class that is not to be found.

    @property
    def distance(self) -> float:
        return float(np.hypot(*self.box[:2]))

    def placed_points(self) -> np.ndarray:
        return turned(self.points, self.box[6]) + self.box[:3]

    def stretched(self, most: float, rng: np.random.Generator) -> "Cutout":
        """Its floor stays where it is."""
        scales = ((1 + most) ** rng.uniform(-1, 1, 3)).astype(np.float32)
        box = self.box.copy()
        box[3:6] *= scales
        box[2] += (box[5] - self.box[5]) / 2
        return replace(self, points=self.points * scales, box=box)

    def moved_to(self, site: np.ndarray, mirrored: bool, rng: np.random.Generator) -> "Cutout":
        points, box = self.points, self.box.copy()
        aspect = box[6] - np.arctan2(box[1], box[0]) + rng.uniform(-0.1, 0.1)
        if mirrored:
            points, aspect = points * np.array([1, -1, 1], np.float32), -aspect
        box[:3] = site[0], site[1], site[2] + box[5] / 2
        box[6] = aspect + np.arctan2(site[1], site[0])
        kept = rng.random(len(points)) < (self.distance / np.hypot(*site[:2])) ** 2
        if rng.random() < 0.25:  # Something hides one side of it.
            across = turned(points, aspect)[:, 1] * rng.choice([-1, 1])
            kept &= across <= across.max() - np.ptp(across) * rng.uniform(0, 0.6)
        return replace(self, points=points[kept], box=box)


class Stage:
    """A sweep, taken apart into its objects, its background and its free ground."""

    def __init__(self, scene: Scene, labels: np.ndarray) -> None:
        points = scene.points[np.abs(scene.points).max(1) < _REACH]
        is_background = np.ones(len(points), bool)
        self.objects = []
        for box, label in zip(scene.boxes, labels, strict=True):
            inside = contains(box, points, _SKIN) & is_background
            self.objects.append(Cutout(in_box_frame(points[inside], box), box, label))
            is_background &= ~inside
        if scene.camera:  # Unlabelled objects must not be taught as background.
            is_background &= ~scene.camera.skips(points)
        background = points[is_background]
        bearings = np.arctan2(background[:, 1], background[:, 0])
        order = np.argsort(bearings)
        self.background, self.bearings = background[order], bearings[order]
        self.sites, self.blocked = _free_ground(self.background)

    def is_free(self, boxes: np.ndarray) -> np.ndarray:
        under = turned(_FOOTPRINT * boxes[:, None, 3:5], boxes[:, None, 6]) + boxes[:, None, :2]
        return np.isin(_cells(under), self.blocked).sum(1) == 0

    def background_around(self, pasted: Sequence[Cutout]) -> np.ndarray:
        """Without what the pasted objects would hide just behind them."""
        visible = np.ones(len(self.background), bool)
        for cutout in pasted:
            x, y, z = cutout.placed_points().T
            bearings, distances = np.arctan2(y, x), np.hypot(x, y)
            if np.ptp(bearings) > np.pi:  # It straddles the bearing where angles wrap round.
                continue
            span = slice(*np.searchsorted(self.bearings, [bearings.min(), bearings.max()]))
            behind = self.background[span]
            reach = np.hypot(behind[:, 0], behind[:, 1])
            slopes = z / distances
            visible[span] &= ~(
                (reach > distances.min())
                & (reach < cutout.distance + _SHADOW)
                & (behind[:, 2] > slopes.min() * reach)
                & (behind[:, 2] < slopes.max() * reach)
            )
        return self.background[visible]


class Library:
    """Every object that is fit to paste, by class and in order of distance."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        fit = [x for stage in stages for x in stage.objects if len(x.points) >= _LEAST_POINTS]
        fit.sort(key=lambda x: x.distance)
        labels = sorted({x.label for x in fit if x.label >= 0})
        self.classes = [[x for x in fit if x.label == label] for label in labels]
        self.distances = [np.array([x.distance for x in cutouts]) for cutouts in self.classes]
        # Rare classes are pasted more often than they occur, but less often than common ones.
        weights = np.array([len(cutouts) for cutouts in self.classes]) ** 0.4
        self.shares = weights / weights.sum()

    def paste(
        self, stage: Stage, count: int, keep_headings: bool, rng: np.random.Generator
    ) -> list[Cutout]:
        """Up to `count` objects that touch neither each other nor anything on the stage."""
        if not (count and len(stage.sites) and self.classes):
            return []
        weights = np.hypot(*stage.sites[:, :2].T.astype(float))  # Far ground has few returns.
        sites = rng.choice(stage.sites, _TRIES * count, p=weights / weights.sum())
        kinds = rng.choice(len(self.classes), len(sites), p=self.shares)
        drawn = [self._draw(*pair, keep_headings, rng) for pair in zip(kinds, sites, strict=True)]
        boxes = np.array([x.box for x in [*stage.objects, *drawn]])
        boxes[:, 3:5] += 0.2
        touches = overlaps(boxes[:, None], boxes)[0] > 1e-6
        standing, free = list(range(len(stage.objects))), stage.is_free(boxes)
        pasted: list[Cutout] = []
        for row, cutout in enumerate(drawn, len(stage.objects)):
            fits = free[row] and not touches[row, standing].any()
            if fits and len(cutout.points) >= _LEAST_POINTS and len(pasted) < count:
                standing.append(row)
                pasted.append(cutout)
        return pasted

    def _draw(
        self, kind: int, site: np.ndarray, keep_heading: bool, rng: np.random.Generator
    ) -> Cutout:
        """One that was scanned from about as far, or from nearer: points can only be taken away."""
        distance = np.hypot(*site[:2])
        first, last = np.searchsorted(self.distances[kind], [distance / 1.8, distance * 1.25])
        rows = rng.integers(max(min(first, last - 8), 0), max(last, 1), 3 if keep_heading else 1)
        cutouts = [self.classes[kind][row] for row in rows]
        if not keep_heading:
            return cutouts[0].moved_to(site, rng.random() < 0.5, rng)
        bearing = np.arctan2(abs(site[1]), site[0])
        cutout = min(cutouts, key=lambda x: abs(np.arctan2(abs(x.box[1]), x.box[0]) - bearing))
        return cutout.moved_to(site, cutout.box[1] * site[1] < 0, rng)


def _cells(points: np.ndarray) -> np.ndarray:
    x, y = np.moveaxis((points[..., :2] + _REACH) // _CELL, -1, 0).astype(int)
    return x * round(2 * _REACH / _CELL) + y


def _free_ground(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point in each cell of flat ground, and the cells that something stands in."""
    points = points[np.argsort(points[:, 2])]
    cells, first = np.unique(_cells(points), return_index=True)
    _, last = np.unique(_cells(points[::-1]), return_index=True)
    lowest, tops = points[first], points[::-1][last, 2]
    is_flat = tops - lowest[:, 2] < 0.2
    if not is_flat.any():
        return lowest[:0], cells
    terms = np.column_stack([lowest[:, :2], np.ones(len(lowest))])
    heights = lowest[:, 2] - np.percentile(lowest[is_flat, 2], 30)
    for tolerance in (0.6, 0.4, 0.3):  # A plane, fitted to what is ever nearer to it.
        near = is_flat & (np.abs(heights) < tolerance)
        heights = lowest[:, 2] - terms @ np.linalg.lstsq(terms[near], lowest[near, 2])[0]
    is_ground = is_flat & (np.abs(heights) < 0.35)
    return lowest[is_ground], cells[~is_ground & (heights < 2)]
