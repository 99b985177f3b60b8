"""Scores for classification and part segmentation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ClassScore:
    name: str
    count: int
    accuracy: float
    f1: float


@dataclass(frozen=True)
class ClassificationScores:
    count: int
    accuracy: float
    mean_class_accuracy: float
    weighted_f1: float  # Each class weighs as much as it has clouds.
    classes: list[ClassScore]  # Those that the data has.
    confusion: list[list[int]]  # Rows are true labels, columns predictions.


def classification_scores(
    truth: np.ndarray, predicted: np.ndarray, names: Sequence[str]
) -> ClassificationScores:
    confusion = np.zeros((len(names), len(names)), np.int64)
    np.add.at(confusion, (truth, predicted), 1)
    hits, actual, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    classes = [
        ClassScore(
            names[i], int(actual[i]), hits[i] / actual[i], 2 * hits[i] / (actual[i] + claimed[i])
        )
        for i in np.flatnonzero(actual).tolist()
    ]
    return ClassificationScores(
        len(truth),
        float(hits.sum() / len(truth)),
        float(np.mean([score.accuracy for score in classes])),
        float(sum(score.f1 * score.count for score in classes) / len(truth)),
        classes,
        confusion.tolist(),
    )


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
