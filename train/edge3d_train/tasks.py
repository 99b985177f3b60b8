"""What differs between training a classifier, a segmenter and a detector."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from edge3d.errors import Error
from edge3d.nn.edge_conv import gather_rows
from edge3d.tasks.classify import classification_scores
from edge3d.tasks.segment import shape_iou
from edge3d_train.batches import Clouds, Drawn
from edge3d_train.data import Dataset
from edge3d_train.detection.task import Detection
from edge3d_train.hardware import mixed_precision, sent
from edge3d_train.losses import training_loss
from edge3d_train.models import DETECTOR
from edge3d_train.models.fastpointnn import SEGMENTERS
from edge3d_train.recipe import Recipe


class Task(Protocol):
    labels: list[str]  # The names of what the model scores.
    has_fixed_shapes: bool  # On a GPU, in every batch and all through its loss.

    def batches(self, steps: np.ndarray, rng: np.random.Generator) -> Iterator[Sequence[Tensor]]:
        """For each step's rows of the training data: the model's inputs, and last their targets."""

    def loss(self, model: nn.Module, teacher: nn.Module | None, *batch: Tensor) -> Tensor: ...

    def validation_score(self, dataset: Dataset, outputs: Iterable[Any]) -> float:
        """From the model's outputs for each batch of `dataset`. Higher is better."""


class _Labelling:
    """A task whose targets are labels: one for each cloud, or one for each point."""

    has_fixed_shapes = True

    def __init__(
        self, recipe: Recipe, training: Dataset, labels: list[str], device: torch.device
    ) -> None:
        self.recipe, self.training, self.labels, self.device = recipe, training, labels, device
        if training.scenes is not None:
            raise Error(f"this data has boxes, which only a {DETECTOR} recipe trains on. Use one.")
        if len(training) < 2 or len(labels) < 2:
            raise Error("training needs at least two classes, and a cloud of each. Add data.")
        self.clouds = Clouds(list(training.clouds), device)

    def targets(self, rows: np.ndarray, drawn: Drawn) -> Tensor:
        """Negative ones are ignored."""
        raise NotImplementedError

    def scores(self, outputs: Any) -> Tensor:
        """A row of scores for each target, from the model's outputs."""
        return outputs

    def batches(self, steps: np.ndarray, rng: np.random.Generator) -> Iterator[Sequence[Tensor]]:
        for rows in steps:
            drawn = self.clouds.draw(rows, self.recipe.augment, self.recipe.model.normal_columns)
            yield (
                *inputs_for(self, drawn.points, self.training.labels[rows]),
                self.targets(rows, drawn),
            )

    def loss(self, model: nn.Module, teacher: nn.Module | None, *batch: Tensor) -> Tensor:
        *inputs, targets = batch

        def scores_of(model: nn.Module) -> Tensor:
            with mixed_precision(self.device):
                return self.scores(model(*inputs)).flatten(0, -2).float()

        scores = scores_of(model)
        with torch.no_grad():
            teacher_scores = scores_of(teacher) if teacher else None
        return training_loss(self.recipe.loss, model, scores, targets.flatten(), teacher_scores)

    def scores_by_cloud(self, outputs: Iterable[Any]) -> Iterable[np.ndarray]:
        return (cloud for batch in outputs for cloud in self.scores(batch).cpu().numpy())


class Classification(_Labelling):
    def targets(self, rows: np.ndarray, drawn: Drawn) -> Tensor:
        return sent(self.training.labels[rows], self.device, torch.int64)

    def validation_score(self, dataset: Dataset, outputs: Iterable[Any]) -> float:
        predicted = np.array([row.argmax() for row in self.scores_by_cloud(outputs)])
        found = classification_scores(dataset.labels, predicted, dataset.class_names)
        return found.mean_class_accuracy if self.recipe.balance_classes else found.accuracy


class Segmentation(_Labelling):
    def __init__(self, recipe: Recipe, training: Dataset, device: torch.device) -> None:
        super().__init__(recipe, training, training.part_names(), device)
        self.parts = sent(np.concatenate(training.parts or ()), device, torch.int64)

    def targets(self, rows: np.ndarray, drawn: Drawn) -> Tensor:
        return torch.where(drawn.on_object, self.parts[drawn.sources], -1)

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


def inputs_for(task: "Task | _Labelling", points: Tensor, labels: np.ndarray) -> list[Tensor]:
    """Only a segmenter is told its clouds' labels, which are their categories."""
    is_told = isinstance(task, Segmentation)
    return [points, sent(labels, points.device, torch.int64)] if is_told else [points]


def task_for(
    recipe: Recipe, training: Dataset, device: torch.device, pasted: Dataset | None = None
) -> Task:
    if recipe.model.network == DETECTOR:
        return Detection(recipe, training, device, pasted)
    if pasted:
        raise Error("only a detector's sweeps have objects pasted in. Leave --paste out.")
    if recipe.model.network in SEGMENTERS:
        return Segmentation(recipe, training, device)
    return Classification(recipe, training, training.class_names, device)
