"""Upright boxes [..., 7]: the centre's x, y, z, then length, width, height, and yaw about z."""

from dataclasses import dataclass

import numpy as np

_CORNERS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2  # Anticlockwise from front left.


@dataclass(frozen=True)
class Detections:
    """What a detector found in one sweep, best first."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    overflow: float = 0.0  # The score of the best proposal that found no room.

    @classmethod
    def of(
        cls, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, overflow: float = 0.0
    ) -> "Detections":
        """From one item of a detector's outputs, without its unused rows."""
        return cls(boxes, scores, labels, float(overflow)).above(0)

    def above(self, score: float) -> "Detections":
        rows = self.scores > score
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows], self.overflow)


def turned(points: np.ndarray, angle: np.ndarray | float) -> np.ndarray:
    """Turns points [..., 2 or more] about z. Further columns stay as they are."""
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = points[..., 0], points[..., 1]
    result = points.copy()
    result[..., 0], result[..., 1] = cos * x - sin * y, sin * x + cos * y
    return result


def in_box_frame(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    return turned(points - box[:3], -box[6])


def contains(box: np.ndarray, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
    return (np.abs(in_box_frame(points, box)) <= box[3:6] / 2 + margin).all(1)


def footprints(boxes: np.ndarray) -> np.ndarray:
    """The corners seen from above, [..., 4, 2]."""
    return turned(_CORNERS * boxes[..., None, 3:5], boxes[..., None, 6]) + boxes[..., None, :2]


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Intersection over union, from above and in 3D, of boxes that broadcast together."""
    first, second = np.broadcast_arrays(first.astype(float), second.astype(float))
    reach = (np.hypot(first[..., 3], first[..., 4]) + np.hypot(second[..., 3], second[..., 4])) / 2
    near = np.linalg.norm(first[..., :2] - second[..., :2], axis=-1) < reach
    area = np.zeros(near.shape)
    area[near] = _shared_area(first[near], second[near])
    top = np.minimum(first[..., 2] + first[..., 5] / 2, second[..., 2] + second[..., 5] / 2)
    bottom = np.maximum(first[..., 2] - first[..., 5] / 2, second[..., 2] - second[..., 5] / 2)

    def share(common: np.ndarray, sides: slice) -> np.ndarray:
        union = first[..., sides].prod(-1) + second[..., sides].prod(-1) - common
        return common / np.maximum(union, 1e-12)

    return share(area, slice(3, 5)), share(area * np.maximum(top - bottom, 0), slice(3, 6))


def _shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Clamping one outline into the other box leaves a path that encloses their intersection.

    Each side bends only where it crosses one of that box's four lines. No case is special, not even
    sides that coincide.
    """
    starts = turned(footprints(first) - second[:, None, :2], -second[:, None, 6])[:, :, None]
    sides = np.roll(starts, -1, 1) - starts
    half = second[:, None, None, 3:5] / 2
    lines = np.concatenate([-half, half], 2)
    crossings = ((lines - starts) / np.where(sides == 0, 1, sides)).reshape(-1, 4, 4)
    steps = np.sort(np.pad(crossings.clip(0, 1), [(0, 0), (0, 0), (1, 0)]))
    x, y = (starts + steps[..., None] * sides).clip(-half, half).reshape(-1, 20, 2).T
    return (x * np.roll(y, -1, 0) - y * np.roll(x, -1, 0)).sum(0).clip(0) / 2
