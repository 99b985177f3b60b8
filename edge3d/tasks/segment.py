"""Part segmentation: a label for each point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge3d.errors import Error
from edge3d.manifest import TASK_OUTPUTS, Manifest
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


def segment(engine: Engine, cloud: np.ndarray, category: str | None = None) -> Segmentation:
    manifest = engine.manifest
    outputs = engine.run(as_input(manifest.inputs, [cloud], [category] if category else None))
    if outputs.keys() >= set(TASK_OUTPUTS["segment"]):
        return Segmentation(outputs["labels"][0], outputs["scores"][0], outputs["nearest"][0])
    scores = _row_for_each_point(outputs[manifest.outputs[0].name][0], len(cloud), manifest)
    return Segmentation(scores.argmax(1), scores, np.arange(len(cloud)))


def _row_for_each_point(scores: np.ndarray, count: int, manifest: Manifest) -> np.ndarray:
    port = manifest.outputs[0]
    axes = [axis for axis in (0, 1) if scores.shape[axis] == count]
    if len(axes) == 2:  # As many points as classes. Only the points' axis can be free.
        axes = [axis for axis in axes if isinstance(port.shape[1 + axis], str)]
    if len(axes) != 1:
        raise Error(
            f"cannot tell which axis of {port} has a row for each of {count} points. A segmenter "
            "must give scores [B, N, classes] or [B, classes, N]."
        )
    return scores.T if axes[0] else scores


@dataclass(frozen=True)
class SegmentationScores:
    count: int
    instance_miou: float  # The mean over shapes.
    category_miou: float  # The mean over categories.
    categories: dict[str, float]


def shape_iou(truth: np.ndarray, scores: np.ndarray, own_parts: range) -> float:
    """The mean IoU over the shape's category's parts, choosing only among those.

    A part that is in neither the truth nor the prediction counts as one, as in PointNet's protocol.
    A point whose truth is negative has no label, and does not count.
    """
    parts, truth, scores = np.array(own_parts)[:, None], truth[truth >= 0], scores[truth >= 0]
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
