"""Detection, as the training loop sees it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from edge3d.errors import Error
from edge3d.io.clouds import pad_clouds
from edge3d.tasks.detect.average_precision import average_precisions
from edge3d.tasks.detect.boxes import Detections
from edge3d_train.data import Dataset
from edge3d_train.detection.losses import boxes_to_refine, proposal_loss, refinement_loss
from edge3d_train.detection.pasting import Library, Stage
from edge3d_train.detection.single_objects import slender_cutouts
from edge3d_train.hardware import sent
from edge3d_train.recipe import Recipe

_UNUSED_ROW = (0, 0, 0, 1, 1, 1, 0, -1)


class Detection:
    has_fixed_shapes = False

    def __init__(
        self, recipe: Recipe, training: Dataset, device: torch.device, pasted: Dataset | None
    ) -> None:
        self.recipe, self.labels, self.device = recipe, training.class_names, device
        self.stages = [
            Stage(scene, scene.labels(self.labels, with_look_alikes=True))
            for scene in training.labelled_sweeps()
        ]
        cutouts = [x for stage in self.stages for x in stage.objects if x.is_fit_to_paste]
        if len(training) < 2 or not cutouts:
            raise Error(
                "training needs at least two sweeps, and a box with points in it. Add data."
            )
        extra = slender_cutouts(pasted, self.labels, cutouts) if pasted else []
        self.library = Library([*cutouts, *extra])

    def batches(self, steps: np.ndarray, rng: np.random.Generator) -> Iterator[Sequence[Tensor]]:
        """A GPU gets through scenes far faster than one core composes them."""
        orders: Any = list(zip(steps, rng.spawn(len(steps)), strict=True))
        workers = torch.get_num_threads() if self.device.type == "cuda" else 0
        loader = DataLoader(
            orders, None, num_workers=workers, collate_fn=self._batch, pin_memory=workers > 0
        )
        return ([sent(x, self.device) for x in batch] for batch in loader)

    def _batch(self, order: Any) -> tuple[Tensor, Tensor]:
        rows, rng = order
        drawn = [self.recipe.scenes.draw(self.stages[row], self.library, rng) for row in rows]
        most = max(1, *(len(boxes) for _, boxes in drawn))
        targets = np.full((len(rows), most, 8), _UNUSED_ROW, np.float32)
        for target, (_, boxes) in zip(targets, drawn, strict=True):
            target[: len(boxes)] = boxes
        return torch.from_numpy(pad_clouds([points for points, _ in drawn])), torch.from_numpy(
            targets
        )

    def loss(self, model: nn.Module, teacher: nn.Module | None, *batch: Tensor) -> Tensor:
        if teacher:
            raise Error("a detector takes no teacher. Give that model to --start-from instead.")
        (points, truths), count = batch, self.recipe.loss.refined_boxes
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
