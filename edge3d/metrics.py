"""Scores for classification."""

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
        ClassScore(names[i], int(actual[i]), hits[i] / actual[i], 2 * hits[i] / (actual[i] + claimed[i]))
        for i in np.flatnonzero(actual)
    ]
    return ClassificationScores(
        len(truth),
        float(hits.sum() / len(truth)),
        float(np.mean([score.accuracy for score in classes])),
        float(sum(score.f1 * score.count for score in classes) / len(truth)),
        classes,
        confusion.tolist(),
    )
