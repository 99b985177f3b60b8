"""KITTI's average precision at 40 recalls, from above and in 3D.

Geiger et al., "Are we ready for Autonomous Driving?" (2012), and Simonelli et al., "Disentangling
Monocular 3D Object Detection" (2019).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge3d.tasks.detect.boxes import Detections, overlaps
from edge3d.tasks.detect.scene import DIFFICULTIES, LEAST_PIXELS, Scene

RECALLS = 40
_VEHICLE_AREA = 3.0  # Square metres. A class this large must overlap by 0.7, and others by 0.5.


@dataclass(frozen=True)
class Precision:
    label: str
    difficulty: str  # "all" for data that has no camera to grade its objects.
    objects: int
    overlap: float
    bev: float
    in_3d: float


def average_precisions(
    scenes: Sequence[Scene], found: Sequence[Detections], labels: Sequence[str]
) -> list[Precision]:
    """For each class and difficulty that has an object, as shares of 1."""
    pairs = list(zip(scenes, found, strict=True))
    shared = [overlaps(scene.boxes[:, None], own.boxes) for scene, own in pairs]
    difficulties = DIFFICULTIES if any(scene.camera for scene in scenes) else ("all",)
    results = []
    for label, name in enumerate(labels):
        boxes = np.concatenate([scene.boxes[scene.labels(labels) == label] for scene in scenes])
        if not len(boxes):
            continue
        least = 0.7 if np.median(boxes[:, 3] * boxes[:, 4]) > _VEHICLE_AREA else 0.5
        for level, difficulty in enumerate(difficulties):
            views = [
                [
                    _Frame.of(scene, own, both[view], labels, label, level, least)
                    for (scene, own), both in zip(pairs, shared, strict=True)
                ]
                for view in (0, 1)
            ]
            if objects := sum(int(frame.is_wanted.sum()) for frame in views[0]):
                bev, in_3d = (_average_precision(frames, objects) for frames in views)
                results.append(Precision(name, difficulty, objects, least, bev, in_3d))
    return results


@dataclass(frozen=True)
class _Frame:
    """One class's objects and detections. A match counts for nothing unless both sides count."""

    overlaps: np.ndarray  # [objects, detections], zero where too small to match.
    is_wanted: np.ndarray  # Not too hard, and not merely a look-alike.
    scores: np.ndarray  # Falling.
    is_counted: np.ndarray  # Not too small in the picture.

    @classmethod
    def of(
        cls,
        scene: Scene,
        found: Detections,
        shared: np.ndarray,
        labels: Sequence[str],
        label: int,
        level: int,
        least: float,
    ) -> "_Frame":
        rows = scene.labels(labels, with_look_alikes=True) == label
        is_wanted = (scene.labels(labels) == label) & (scene.difficulties <= level)
        is_small = np.zeros(len(found.scores), bool)
        if scene.camera:
            is_small = scene.camera.heights(found.boxes) < LEAST_PIXELS[level]
        columns = (found.labels == label) | is_small
        shared = shared[rows][:, columns]
        return cls(
            shared * (shared > least), is_wanted[rows], found.scores[columns], ~is_small[columns]
        )

    def matches(self, preferences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each object in turn takes the free detection that it most prefers, if above zero.

        Returns which detections are right, and which were taken.
        """
        is_right, is_taken = np.zeros((2, preferences.shape[1]), bool)
        for row, is_wanted in zip(preferences, self.is_wanted, strict=True):
            if (free := row * ~is_taken).any():
                best = free.argmax()
                is_taken[best], is_right[best] = True, is_wanted and self.is_counted[best]
        return is_right, is_taken

    def right_scores(self) -> np.ndarray:
        return self.scores[self.matches((self.overlaps > 0) * self.scores)[0]]

    def gains(self) -> np.ndarray:
        """[detections, 2]: how many true and false positives admitting each one adds."""
        preferences = np.where(self.is_counted, self.overlaps, (self.overlaps > 0) * 1e-6)
        gains = np.column_stack([np.zeros(len(self.scores), int), self.is_counted])
        before = np.zeros(2, int)
        for column in np.flatnonzero(preferences.any(0)):
            is_right, is_taken = self.matches(preferences[:, : column + 1])
            now = np.array([is_right.sum(), -(is_taken & self.is_counted[: column + 1]).sum()])
            gains[column] += now - before
            before = now
        return gains


def _average_precision(frames: Sequence[_Frame], objects: int) -> float:
    right = np.sort(np.concatenate([frame.right_scores() for frame in frames]))[::-1]
    scores = np.concatenate([frame.scores for frame in frames])
    gains = np.concatenate([frame.gains() for frame in frames])
    true, false = ((scores >= right[:, None]) @ gains).T if len(right) else np.zeros((2, 0))
    precisions = true / np.maximum(true + false, 1)
    return float(_at_recalls(precisions, objects).sum() / RECALLS)


def _at_recalls(precisions: np.ndarray, objects: int) -> np.ndarray:
    """From the precision at each true positive, the best at or beyond each recall that is reached.

    KITTI's own program spends a true positive on every recall, so that with 20 objects a perfect
    detector scores 47.5. For 40 objects or fewer, this follows the definition instead.
    """
    if objects <= RECALLS:
        ranks = -(-np.arange(1, RECALLS + 1) * objects // RECALLS)
        return _best_from_here(precisions)[ranks[ranks <= len(precisions)] - 1]
    chosen, recall = [], 0.0
    for rank, precision in enumerate(precisions, 1):
        next_is_nearer = (rank + 1) / objects - recall < recall - rank / objects
        if rank == len(precisions) or not next_is_nearer:
            chosen.append(precision)
            recall += 1 / RECALLS
    return _best_from_here(np.array(chosen))[1:]


def _best_from_here(precisions: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(precisions[::-1])[::-1]
