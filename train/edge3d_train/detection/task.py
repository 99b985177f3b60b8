"""Detection, as the training loop sees it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from torch import Tensor, nn

from edge3d.errors import Error
from edge3d.io.clouds import pad_clouds
from edge3d.tasks.detect.average_precision import average_precisions
from edge3d.tasks.detect.boxes import Detections
from edge3d_train.data import Dataset
from edge3d_train.detection.losses import boxes_to_refine, proposal_loss, refinement_loss
from edge3d_train.detection.pasting import Library, Stage
from edge3d_train.recipe import Recipe


class Detection:
    def __init__(self, recipe: Recipe, training: Dataset) -> None:
        self.recipe, self.labels = recipe, training.class_names
        self.stages = [
            Stage(scene, scene.labels(self.labels, with_look_alikes=True))
            for scene in training.labelled_sweeps()
        ]
        self.library = Library(self.stages)
        if len(training) < 2 or not self.library.classes:
            raise Error(
                "training needs at least two sweeps, and a box with points in it. Add data."
            )

    def batch(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The targets are boxes with their labels, [B, M, 8]. Unused rows have a negative label."""
        drawn = [self.recipe.scenes.draw(self.stages[row], self.library, rng) for row in rows]
        targets = np.full((len(rows), max(len(boxes) for _, boxes in drawn), 8), -1, np.float32)
        for target, (_, boxes) in zip(targets, drawn, strict=True):
            target[: len(boxes)] = boxes
        return pad_clouds([points for points, _ in drawn]), targets

    def loss(
        self, model: nn.Module, teacher: nn.Module | None, points: Tensor, targets: Tensor
    ) -> Tensor:
        if teacher:
            raise Error("a detector takes no teacher. Give that model to --start-from instead.")
        truths = [boxes[boxes[:, 7] >= 0] for boxes in targets]
        count = self.recipe.loss.refined_boxes
        cells, refined = model(points, lambda cells: boxes_to_refine(cells, truths, max(count, 1)))
        return proposal_loss(cells, truths) + bool(count) * refinement_loss(refined, truths)

    def validation_score(self, dataset: Dataset, outputs: Iterable[Any]) -> float:
        """The mean of AP from above and in 3D, with each class weighed by its objects."""
        found = [
            Detections.of(*rows)
            for batch in outputs
            for rows in zip(*(x.numpy(force=True) for x in batch), strict=True)
        ]
        results = average_precisions(dataset.labelled_sweeps(), found, self.labels)
        total = sum(x.objects * (x.bev + x.in_3d) / 2 for x in results)
        return total / max(sum(x.objects for x in results), 1)
