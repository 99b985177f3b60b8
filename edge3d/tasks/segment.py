"""Part segmentation: a label for each point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge3d.runtime.engine import Engine
from edge3d.tasks.feeding import as_input


@dataclass(frozen=True)
class Segmentation:
    labels: np.ndarray  # [N]
    scores: np.ndarray  # [kept, parts], of the points that the network keeps.
    nearest: np.ndarray  # [N], each point's nearest among those.

    def part_sizes(self, names: Sequence[str]) -> dict[str, int]:
        labels, counts = np.unique(self.labels[self.labels >= 0], return_counts=True)
        return {names[label]: int(count) for label, count in zip(labels, counts, strict=True)}


def segment(engine: Engine, cloud: np.ndarray) -> Segmentation:
    outputs = engine.run(as_input(engine.manifest.inputs, [cloud]))
    return Segmentation(outputs["labels"][0], outputs["scores"][0], outputs["nearest"][0])


@dataclass(frozen=True)
class SegmentationScores:
    count: int
    instance_miou: float  # The mean over shapes.
    category_miou: float  # The mean over categories.
    categories: dict[str, float]


def shape_iou(truth: np.ndarray, scores: np.ndarray, own_parts: range) -> float:
    """The mean IoU over the shape's category's parts, choosing only among those.

    A part that is in neither the truth nor the prediction counts as one, as in PointNet's protocol.
    """
    parts = np.array(own_parts)[:, None]
    actual, predicted = truth == parts, scores[:, own_parts].argmax(1) + own_parts.start == parts
    both, either = (actual & predicted).sum(1), (actual | predicted).sum(1)
    return float(np.where(either > 0, both / np.maximum(either, 1), 1).mean())


def segmentation_scores(
    ious: Sequence[float], labels: np.ndarray, names: Sequence[str]
) -> SegmentationScores:
    categories = {names[i]: float(np.mean(np.array(ious)[labels == i])) for i in np.unique(labels)}
    return SegmentationScores(
        len(ious), float(np.mean(ious)), float(np.mean([*categories.values()])), categories
    )
