"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edge3d.errors import Error
from edge3d.io.clouds import pad_clouds
from edge3d.nn import BinaryLayer
from edge3d.terminal import note, track
from edge3d_train.calibration import calibrated
from edge3d_train.checkpoint import BEST, LAST, Checkpoint
from edge3d_train.data import Dataset
from edge3d_train.fused import fuse
from edge3d_train.hardware import Replayed, keep_freed_memory, sent
from edge3d_train.models import Model, model_from
from edge3d_train.norm_statistics import estimate_statistics
from edge3d_train.optimizer import keep_rates_on, learning_rate, optimizer_for, set_rate
from edge3d_train.processes import Processes, process_group
from edge3d_train.recipe import Recipe
from edge3d_train.run_inputs import run_inputs
from edge3d_train.run_log import log_epoch
from edge3d_train.tasks import inputs_for, task_for

_STATISTICS_BATCHES = 32  # From which batch-norm statistics are estimated before validating.
_FINAL_VALIDATIONS = 3


def train(
    recipe: Recipe,
    dataset: Dataset,
    run_folder: Path,
    fold: int | None = None,
    teacher: Checkpoint | None = None,
    start: Checkpoint | None = None,
    pasted: Dataset | None = None,
) -> Checkpoint:
    """Trains, or resumes the run in `run_folder`, and returns the checkpoint that validated best.

    The test split, or `fold`, is dropped before anything else sees the data. `start` gives the
    first weights, for fine-tuning. `pasted` holds single objects for a detector's sweeps.
    """
    keep_freed_memory()
    with process_group() as processes:
        return _Run(
            recipe, dataset.training_part(fold), run_folder, teacher, start, pasted, processes
        ).finish()


class _Run:
    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        folder: Path,
        teacher: Checkpoint | None,
        start: Checkpoint | None,
        pasted: Dataset | None,
        processes: Processes,
    ) -> None:
        self.recipe, self.folder, self.processes = recipe, folder, processes
        self.device = processes.device
        self.training, self.validation = dataset.split_validation(recipe.validation)
        self.task = task_for(recipe, self.training, self.device, pasted)
        self.labels = self.task.labels
        if teacher and teacher.labels != self.labels:
            raise Error("the teacher knows other classes. Train it on this data first.")
        if teacher and teacher.recipe.model.fields != recipe.model.fields:
            raise Error("the teacher takes other fields. Train it with this model.fields first.")
        if tuple(dataset.fields) != recipe.model.fields:
            raise Error("the data was loaded with other fields than the recipe's model.fields.")
        self.inputs = run_inputs(dataset, teacher, start, pasted)
        if self._batch_size() < 2 * processes.count:
            raise Error("each process needs two clouds of every batch. Raise batch_size.")

        torch.manual_seed(recipe.seed)
        self.model = self._on_device(
            start.model_for(recipe.model, self.labels)
            if start
            else model_from(recipe.model, self.labels)
        )
        if recipe.optimizer.glorot_rates and not start:
            for weight in self._binary_weights():
                weight.uniform_(-1, 1)
        self.teacher = self._on_device(teacher.model()) if teacher else None
        self.optimizer = optimizer_for(recipe.optimizer, self.model)
        self.epoch = 0
        self.best_score: float | None = None
        if (folder / LAST).exists():
            self._resume(Checkpoint.load(folder / LAST))
        elif (folder / BEST).exists():
            raise Error(f"{folder} holds a model from another run. Choose another folder.")
        keep_rates_on(self.device, self.optimizer)
        self.parallel_model = processes.data_parallel(self.model)
        self.step: Callable[..., Tensor] = self._step
        if self.device.type == "cuda" and self.task.has_fixed_shapes and processes.count == 1:
            torch.backends.cudnn.benchmark = True
            self.step = Replayed(self._step)
        processes.barrier()

    def finish(self) -> Checkpoint:
        epochs = self.recipe.epochs
        if self.epoch == 0:
            self._save(LAST)
        while self.epoch < epochs:
            started = time.perf_counter()
            record = {"loss": self._train_epoch()}
            self.epoch += 1
            if self._validation_is_due():
                record |= self._validate()
            self._save(LAST)
            if self.processes.is_main:
                log_epoch(
                    self.folder,
                    self.epoch,
                    epochs,
                    record | {"seconds": time.perf_counter() - started},
                )
        if self.processes.is_main:
            best = Checkpoint.load(self.folder / BEST)
            calibrated(best, self.validation, self.device).save(self.folder / BEST)
        self.processes.barrier()
        return Checkpoint.load(self.folder / BEST)

    def _validation_is_due(self) -> bool:
        """After each of the last epochs, and after each fifth of the run to show progress."""
        left = self.recipe.epochs - self.epoch
        if not len(self.validation):
            return left == 0
        return left < _FINAL_VALIDATIONS or self.epoch % math.ceil(self.recipe.epochs / 5) == 0

    def _on_device(self, model: Model) -> Model:
        if self.recipe.fused and self.device.type == "cpu":
            fuse(model)
        model.to(self.device)
        return torch.nn.utils.convert_conv3d_weight_memory_format(model, torch.channels_last_3d)

    def _resume(self, last: Checkpoint) -> None:
        if last.inputs.keys() != self.inputs.keys() or last.optimizer is None:
            raise Error(
                f"{self.folder} holds a run that does not record its data, as those of an earlier "
                "edge3d do not. To go on from its weights, choose another folder and add "
                f"--start-from {self.folder / LAST}."
            )
        is_same = {
            "another recipe": last.recipe == self.recipe,
            "other data": last.inputs["data"] == self.inputs["data"],
            "another teacher": last.inputs["teacher"] == self.inputs["teacher"],
            "another starting model": last.inputs["start"] == self.inputs["start"],
        }
        if differences := [name for name, same in is_same.items() if not same]:
            raise Error(
                f"{self.folder} holds a run with {' and '.join(differences)}. "
                "Choose another folder, or give the same command as before to resume it."
            )
        self.model.load_state_dict(last.weights)
        self.optimizer.load_state_dict(last.optimizer)
        self.epoch, self.best_score = last.epoch, last.validation_score
        note(f"Resuming after epoch {self.epoch}.")

    def _batch_size(self) -> int:
        return min(self.recipe.batch_size, len(self.training))

    def _steps(self) -> int:
        return self.recipe.passes * len(self.training) // self._batch_size()

    def _training_batches(self, steps: int) -> Iterator[Sequence[Tensor]]:
        # Seeding each epoch afresh makes a resumed run equal an unbroken one.
        rank, count, size = self.processes.rank, self.processes.count, self._batch_size()
        rng = np.random.default_rng([self.recipe.seed, self.epoch])
        torch.manual_seed(int(rng.integers(2**63)) + rank)
        balanced, passes = self.recipe.balance_classes, self.recipe.passes
        order = np.concatenate([self.training.epoch_order(rng, balanced) for _ in range(passes)])
        rows = order[: steps * size].reshape(-1, size)[:, rank::count]
        return self.task.batches(rows, rng.spawn(count)[rank])

    def _train_epoch(self) -> float:
        self.model.train()
        steps, title = self._steps(), f"Epoch {self.epoch + 1}/{self.recipe.epochs}"
        total = torch.zeros((), device=self.device)
        for step, batch in enumerate(track(self._training_batches(steps), title, steps)):
            set_rate(self.optimizer, learning_rate(self.recipe, self.epoch + (step + 0.5) / steps))
            total += self.step(*batch)
        if not total.isfinite():
            raise Error("the loss is no longer finite. Lower optimizer.rate and train again.")
        return total.item() / steps

    def _step(self, *batch: Tensor) -> Tensor:
        loss = self.task.loss(self.parallel_model, self.teacher, *batch)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        for weight in self._binary_weights():
            weight.clamp_(-1, 1)  # Beyond this a weight gets no gradient again.
        return loss.detach()

    def _binary_weights(self) -> list[Tensor]:
        return [x.weight.data for x in self.model.modules() if isinstance(x, BinaryLayer)]

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        """Saves the model if it is the best so far. With no validation data, the latest is."""
        batches = self._training_batches(min(self._steps(), _STATISTICS_BATCHES))
        estimate_statistics(self.model, [inputs for *inputs, _ in batches])
        if not len(self.validation):
            self._save(BEST)
            return {}
        size = self.recipe.batch_size
        chunks = (slice(start, start + size) for start in range(0, len(self.validation), size))
        outputs = (self.model(*self._validation_inputs(rows)) for rows in chunks)
        score = self.task.validation_score(self.validation, outputs)
        if self.best_score is None or score >= self.best_score:
            self.best_score = score
            self._save(BEST)
        return {"validation": score}

    def _validation_inputs(self, rows: slice) -> list[Tensor]:
        points = sent(pad_clouds(self.validation.clouds[rows]), self.device)
        return inputs_for(self.task, points, self.validation.labels[rows])

    def _save(self, name: str) -> None:
        if not self.processes.is_main:
            return
        Checkpoint(
            self.recipe,
            self.labels,
            self.model.state_dict(),
            self.epoch,
            self.best_score,
            self.inputs,
            self.optimizer.state_dict() if name == LAST else None,
        ).save(self.folder / name)
