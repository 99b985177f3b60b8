"""What differs between training a classifier and training a segmenter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from edge3d.nn.edge_conv import gather_rows
from edge3d.tasks.classify import classification_scores
from edge3d.tasks.segment import shape_iou
from edge3d_train.data import Dataset
from edge3d_train.models.fastpointnn import SEGMENTERS
from edge3d_train.recipe import Recipe


class Task(Protocol):
    def labels(self, dataset: Dataset) -> list[str]:
        """The names of what the model scores."""

    def targets(self, dataset: Dataset, rows: np.ndarray, kept: Sequence[np.ndarray]) -> np.ndarray:
        """For a batch of `rows`, each cut down to its `kept` points. Negative ones are ignored."""

    def scores(self, outputs: Any) -> Tensor:
        """A row of scores for each target, from the model's outputs."""

    def validation_score(self, dataset: Dataset, scores: Iterable[np.ndarray]) -> float:
        """From each cloud's scores. Higher is better."""


@dataclass(frozen=True)
class Classification(Task):
    by_class: bool = False  # Validates by mean per-class accuracy, instead of overall accuracy.

    def labels(self, dataset: Dataset) -> list[str]:
        return dataset.class_names

    def targets(self, dataset: Dataset, rows: np.ndarray, kept: Sequence[np.ndarray]) -> np.ndarray:
        return dataset.labels[rows]

    def scores(self, outputs: Any) -> Tensor:
        return outputs

    def validation_score(self, dataset: Dataset, scores: Iterable[np.ndarray]) -> float:
        predicted = np.array([row.argmax() for row in scores])
        found = classification_scores(dataset.labels, predicted, dataset.class_names)
        return found.mean_class_accuracy if self.by_class else found.accuracy


class Segmentation(Task):
    def labels(self, dataset: Dataset) -> list[str]:
        return dataset.part_names()

    def targets(self, dataset: Dataset, rows: np.ndarray, kept: Sequence[np.ndarray]) -> np.ndarray:
        assert dataset.parts is not None
        targets = np.full((len(rows), max(map(len, kept))), -1)
        for target, row, points in zip(targets, rows, kept, strict=True):
            target[: len(points)] = dataset.parts[row][points]
        return targets

    def scores(self, outputs: Any) -> Tensor:
        _, scores, nearest = outputs
        return gather_rows(scores, nearest)

    def validation_score(self, dataset: Dataset, scores: Iterable[np.ndarray]) -> float:
        """Instance mIoU."""
        shapes = zip(dataset.parts or (), scores, dataset.labels, strict=True)
        return float(
            np.mean(
                [
                    shape_iou(truth, x[: len(truth)], dataset.parts_of(label))
                    for truth, x, label in shapes
                ]
            )
        )


def task_for(recipe: Recipe) -> Task:
    return (
        Segmentation()
        if recipe.model.network in SEGMENTERS
        else Classification(recipe.balance_classes)
    )
