"""A labelled sweep."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge3d.tasks.detect.boxes import footprints

DIFFICULTIES = ("easy", "moderate", "hard")
LEAST_PIXELS = (40, 25, 25)  # The height in the picture that each difficulty asks of an object.
# KITTI neither asks for these, nor minds if they are taken for the class that they resemble.
_LOOK_ALIKES = {"van": "car", "person_sitting": "pedestrian"}


@dataclass(frozen=True)
class Camera:
    """KITTI labels only what its camera sees, and grades objects by how they look to it."""

    projection: np.ndarray  # [3, 4], from the sweep's frame to pixels.
    size: tuple[int, int]  # Width and height.
    unlabelled: np.ndarray  # [R, 4]: left, top, right and bottom of regions that were skipped.

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """[..., 2]. What is behind the camera lands far outside the picture."""
        seen = points @ self.projection[:, :3].T + self.projection[:, 3]
        return seen[..., :2] / np.maximum(seen[..., 2:], 1e-6)

    def sees(self, points: np.ndarray) -> np.ndarray:
        pixels = self.pixels(points)
        return np.asarray(((pixels >= 0) & (pixels < self.size)).all(-1))

    def skips(self, points: np.ndarray) -> np.ndarray:
        pixels = self.pixels(points)[:, None]
        within = (pixels >= self.unlabelled[:, :2]) & (pixels <= self.unlabelled[:, 2:])
        return (within[..., 0] & within[..., 1]).sum(1) > 0

    def heights(self, boxes: np.ndarray) -> np.ndarray:
        """Of each box in the picture, in pixels, once it is upright to the camera."""
        upright = np.cross(self.projection[0, :3], self.projection[2, :3])
        upright = upright / upright[2]
        around = footprints(boxes) - boxes[:, None, :2]
        level = np.dstack([around, -around @ upright[:2]])
        half = boxes[:, None, 5:6] / 2 * upright
        corners = boxes[:, None, :3] + np.concatenate([level - half, level + half], 1)
        return np.ptp(self.pixels(corners)[..., 1].clip(0, self.size[1] - 1), axis=1)


@dataclass(frozen=True)
class Scene:
    points: np.ndarray  # float32 [N, 3]: metres from the sensor, z up.
    boxes: np.ndarray  # float32 [M, 7]
    names: np.ndarray  # [M]: each box's class. Classes that are not to be found may occur too.
    # [M]: the first of DIFFICULTIES that counts each box, or 3 if none does.
    difficulties: np.ndarray
    camera: Camera | None = None

    def labels(self, classes: Sequence[str], with_look_alikes: bool = False) -> np.ndarray:
        """Each box's index in `classes`, whatever its case, or -1."""
        known = {name.casefold(): label for label, name in enumerate(classes)}
        if with_look_alikes and self.camera:
            known = {alike: known.get(name, -1) for alike, name in _LOOK_ALIKES.items()} | known
        return np.array([known.get(name.casefold(), -1) for name in self.names], int)
