"""What differs between training a classifier, a segmenter and a detector."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from edge3d.errors import Error
from edge3d.io.clouds import pad_clouds
from edge3d.nn.edge_conv import gather_rows
from edge3d.tasks.classify import classification_scores
from edge3d.tasks.segment import shape_iou
from edge3d_train.data import Dataset
from edge3d_train.detection.task import Detection
from edge3d_train.hardware import mixed_precision
from edge3d_train.losses import training_loss
from edge3d_train.models import DETECTOR
from edge3d_train.models.fastpointnn import SEGMENTERS
from edge3d_train.recipe import Recipe


class Task(Protocol):
    labels: list[str]  # The names of what the model scores.

    def batch(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """These rows of the training data, augmented: points [B, N, 3] and their targets."""

    def loss(
        self, model: nn.Module, teacher: nn.Module | None, points: Tensor, targets: Tensor
    ) -> Tensor: ...

    def validation_score(self, dataset: Dataset, outputs: Iterable[Any]) -> float:
        """From the model's outputs for each batch of `dataset`. Higher is better."""


class _Labelling:
    """A task whose targets are labels: one for each cloud, or one for each point."""

    def __init__(self, recipe: Recipe, training: Dataset, labels: list[str]) -> None:
        self.recipe, self.training, self.labels = recipe, training, labels
        if training.scenes is not None:
            raise Error(f"this data has boxes, which only a {DETECTOR} recipe trains on. Use one.")
        if len(training) < 2 or len(labels) < 2:
            raise Error("training needs at least two classes, and a cloud of each. Add data.")

    def targets(self, rows: np.ndarray, kept: Sequence[np.ndarray]) -> np.ndarray:
        """For a batch of `rows`, each cut down to its `kept` points. Negative ones are ignored."""
        raise NotImplementedError

    def scores(self, outputs: Any) -> Tensor:
        """A row of scores for each target, from the model's outputs."""
        return outputs

    def batch(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        clouds, kept = [], []
        for row in rows:
            cloud = self.training.clouds[row]
            kept.append(self.recipe.augment.choose_points(len(cloud), rng))
            clouds.append(self.recipe.augment.move(cloud.take(kept[-1], 0), rng))
        return pad_clouds(clouds), self.targets(rows, kept)

    def loss(
        self, model: nn.Module, teacher: nn.Module | None, points: Tensor, targets: Tensor
    ) -> Tensor:
        is_labelled = targets >= 0

        def scores_of(model: nn.Module) -> Tensor:
            with mixed_precision(points.device):
                return self.scores(model(points))[is_labelled].float()

        scores = scores_of(model)
        with torch.no_grad():
            teacher_scores = scores_of(teacher) if teacher else None
        return training_loss(self.recipe.loss, model, scores, targets[is_labelled], teacher_scores)

    def scores_by_cloud(self, outputs: Iterable[Any]) -> Iterable[np.ndarray]:
        return (cloud for batch in outputs for cloud in self.scores(batch).cpu().numpy())


class Classification(_Labelling):
    def targets(self, rows: np.ndarray, kept: Sequence[np.ndarray]) -> np.ndarray:
        return self.training.labels[rows]

    def validation_score(self, dataset: Dataset, outputs: Iterable[Any]) -> float:
        predicted = np.array([row.argmax() for row in self.scores_by_cloud(outputs)])
        found = classification_scores(dataset.labels, predicted, dataset.class_names)
        return found.mean_class_accuracy if self.recipe.balance_classes else found.accuracy


class Segmentation(_Labelling):
    def targets(self, rows: np.ndarray, kept: Sequence[np.ndarray]) -> np.ndarray:
        assert self.training.parts is not None
        targets = np.full((len(rows), max(map(len, kept))), -1)
        for target, row, points in zip(targets, rows, kept, strict=True):
            target[: len(points)] = self.training.parts[row][points]
        return targets

    def scores(self, outputs: Any) -> Tensor:
        _, scores, nearest = outputs
        return gather_rows(scores, nearest)

    def validation_score(self, dataset: Dataset, outputs: Iterable[Any]) -> float:
        """Instance mIoU."""
        scores = self.scores_by_cloud(outputs)
        shapes = zip(dataset.parts or (), scores, dataset.labels, strict=True)
        return float(
            np.mean(
                [
                    shape_iou(truth, x[: len(truth)], dataset.parts_of(label))
                    for truth, x, label in shapes
                ]
            )
        )


def task_for(recipe: Recipe, training: Dataset) -> Task:
    if recipe.model.network == DETECTOR:
        return Detection(recipe, training)
    if recipe.model.network in SEGMENTERS:
        return Segmentation(recipe, training, training.part_names())
    return Classification(recipe, training, training.class_names)
