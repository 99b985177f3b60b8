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
_CLASS_SPAN = 1e4  # More than any distance, so that one key sorts by class and then by distance.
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

    @property
    def is_fit_to_paste(self) -> bool:
        return self.label >= 0 and len(self.points) >= _LEAST_POINTS

    def placed_points(self) -> np.ndarray:
        return turned(self.points, self.box[6]) + self.box[:3]

    def stretched(self, most: float, rng: np.random.Generator) -> "Cutout":
        """Its floor stays where it is."""
        scales = ((1 + most) ** rng.uniform(-1, 1, 3)).astype(np.float32)
        box = self.box.copy()
        box[3:6] *= scales
        box[2] += (box[5] - self.box[5]) / 2
        return replace(self, points=self.points * scales, box=box)

    def seen_at(self, box: np.ndarray, mirrored: bool, rng: np.random.Generator) -> "Cutout":
        points = self.points * np.array([1, -1, 1], np.float32) if mirrored else self.points
        kept = rng.random(len(points)) < (self.distance / np.hypot(*box[:2])) ** 2
        if rng.random() < 0.25:  # Something hides one side of it.
            aspect = box[6] - _bearings(box)
            across = turned(points, aspect)[:, 1] * (1 if rng.random() < 0.5 else -1)
            kept &= across <= across.max() - np.ptp(across) * rng.uniform(0, 0.6)
        return Cutout(points[kept], box, self.label)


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
        bearings = _bearings(background)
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
    """Objects to paste, by class and in order of distance."""

    def __init__(self, cutouts: Sequence[Cutout]) -> None:
        self.cutouts = sorted(cutouts, key=lambda x: (x.label, x.distance))
        self.boxes = np.array([x.box for x in self.cutouts])
        labels = [x.label for x in self.cutouts]
        _, kinds, counts = np.unique(labels, return_inverse=True, return_counts=True)
        self.starts = np.cumsum(counts) - counts
        self.keys = kinds * _CLASS_SPAN + np.hypot(*self.boxes[:, :2].T)
        # Rare classes are pasted more often than they occur, but less often than common ones.
        self.shares = counts**0.4 / (counts**0.4).sum()

    def paste(
        self, stage: Stage, count: int, keep_headings: bool, rng: np.random.Generator
    ) -> list[Cutout]:
        """Up to `count` objects that touch neither each other nor anything on the stage."""
        if not (count and len(stage.sites)):
            return []
        weights = np.hypot(*stage.sites[:, :2].T.astype(float))  # Far ground has few returns.
        sites = rng.choice(stage.sites, _TRIES * count, p=weights / weights.sum())
        rows, mirrored = self._choose(sites, keep_headings, rng)
        boxes = _stood_at(sites, self.boxes[rows], mirrored, rng)
        standing = list(range(-len(stage.objects), 0))
        roomy = np.array([*boxes, *(x.box for x in stage.objects)])
        roomy[:, 3:5] += 0.2
        touches = overlaps(roomy[:, None], roomy)[0] > 1e-6
        pasted: list[Cutout] = []
        for place in np.flatnonzero(stage.is_free(roomy[: len(boxes)])).tolist():
            if len(pasted) < count and not touches[place, standing].any():
                cutout = self.cutouts[rows[place]].seen_at(boxes[place], mirrored[place], rng)
                if len(cutout.points) >= _LEAST_POINTS:
                    standing.append(place)
                    pasted.append(cutout)
        return pasted

    def _choose(
        self, sites: np.ndarray, keep_headings: bool, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """An object for each site, and whether to mirror it.

        Each was scanned from about as far, or from nearer: points can only be taken away.
        """
        kinds = rng.choice(len(self.shares), (len(sites), 1), p=self.shares)
        distances, starts = np.hypot(sites[:, :1], sites[:, 1:2]), self.starts[kinds]
        first, last = (
            np.searchsorted(self.keys, kinds * _CLASS_SPAN + distances * x) for x in (0.55, 1.25)
        )
        first = np.maximum(np.minimum(first, last - 8), starts)
        rows = rng.integers(first, np.maximum(last, starts + 1), (len(sites), 3))
        if not keep_headings:
            return rows[:, 0], rng.random(len(sites)) < 0.5
        turns = np.abs(_bearings(self.boxes[rows])) - np.abs(_bearings(sites))[:, None]
        rows = rows[np.arange(len(rows)), np.abs(turns).argmin(1)]
        return rows, self.boxes[rows, 1] * sites[:, 1] < 0


def _stood_at(
    sites: np.ndarray, boxes: np.ndarray, mirrored: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    aspects = boxes[:, 6] - _bearings(boxes) + rng.uniform(-0.1, 0.1, len(boxes))
    moved = np.column_stack([sites, boxes[:, 3:6], np.where(mirrored, -aspects, aspects)])
    moved[:, 2] += boxes[:, 5] / 2
    moved[:, 6] += _bearings(sites)
    return moved.astype(np.float32)


def _bearings(points: np.ndarray) -> np.ndarray:
    return np.arctan2(points[..., 1], points[..., 0])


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
