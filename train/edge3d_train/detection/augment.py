"""Random changes to a training sweep and its boxes."""

from dataclasses import dataclass

import numpy as np

from edge3d.tasks.detect.boxes import turned
from edge3d_train.detection.pasting import Library, Stage

_LEAST_POINTS = 2  # An object with fewer cannot be found, and is not asked for.


@dataclass(frozen=True)
class SceneAugmentation:
    """Every scene is also mirrored at random. Lengths are in metres."""

    paste: int = 24  # Objects from other sweeps, where there is room.
    # Of the scenes, which are turned to any heading. The others face ahead or back, which keeps
    # what the road's direction tells about an object that has few points.
    turn_share: float = 0.3
    stretch: float = 0.06  # Each object's axes are scaled by up to 1 + stretch, or down as far.
    scale: float = 0.04  # The same for the whole scene.
    lift: float = 0.15  # Standard deviation of the scene's height.
    tilt: float = 0.0  # Standard deviation of its slope along x and y, as on hills.
    jitter: float = 0.01  # Standard deviation of each coordinate's noise.
    thin_share: float = 0.2  # Of the scenes, which keep as little as 0.4 of their points.

    def draw(
        self, stage: Stage, library: Library, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Points [N, 3], and boxes with their labels [M, 8]."""
        is_turned = rng.random() < self.turn_share
        pasted = library.paste(stage, self.paste, not is_turned, rng)
        objects = [x.stretched(self.stretch, rng) for x in [*stage.objects, *pasted]]
        points = np.concatenate(
            [stage.background_around(pasted), *(x.placed_points() for x in objects)]
        )
        wanted = [x for x in objects if x.label >= 0 and len(x.points) >= _LEAST_POINTS]
        boxes = np.array([[*x.box, x.label] for x in wanted], np.float32).reshape(-1, 8)
        if rng.random() < self.thin_share:
            points = points[rng.random(len(points)) < rng.uniform(0.4, 1)]
        points += self.jitter * rng.standard_normal(points.shape, np.float32)
        if rng.random() < 0.5:
            points[:, 1] *= -1
            boxes[:, [1, 6]] *= -1
        angle = (
            rng.uniform(-np.pi, np.pi) if is_turned else rng.normal(np.pi * rng.integers(2), 0.04)
        )
        scale = (1 + self.scale) ** rng.uniform(-1, 1)
        points, boxes = turned(points, angle) * scale, turned(boxes, angle)
        boxes[:, :6] *= scale
        boxes[:, 6] += angle
        lift = rng.normal(0, self.lift)
        shift = [*rng.uniform(-0.4, 0.4, 2), lift]  # Across the cells of the grid.
        slope = rng.normal(0, self.tilt, 2).astype(np.float32)
        for places in (points, boxes[:, :3]):
            places += np.array(shift, np.float32)
            places[:, 2] += places[:, :2] @ slope
        return points, boxes
