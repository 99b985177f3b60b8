"""What a run was given beside its recipe. Only the same inputs may resume it."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from edge3d_train.checkpoint import Checkpoint
from edge3d_train.data import Dataset


def run_inputs(
    dataset: Dataset, teacher: Checkpoint | None, start: Checkpoint | None, pasted: Dataset | None
) -> dict[str, Any]:
    # A model knows whatever its start and its teacher were trained on.
    inherited = [split for x in (teacher, start) if x for split in x.training_splits]
    return {
        "data": _digest(
            dataset.class_names, [*dataset.arrays(), *(pasted.arrays() if pasted else ())]
        ),
        "teacher": _model_digest(teacher) if teacher else None,
        "start": _model_digest(start) if start else None,
        "splits": sorted({*dataset.splits.tolist(), *inherited}),
    }


def _model_digest(checkpoint: Checkpoint) -> str:
    return _digest(checkpoint.labels, (x.numpy() for x in checkpoint.weights.values()))


def _digest(names: list[str], arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256(repr(names).encode())
    for array in arrays:
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()[:32]
