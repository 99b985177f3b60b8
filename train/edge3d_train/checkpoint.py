"""Checkpoints. They hold only tensors and plain values, so loading one runs no code."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from edge3d.errors import Error, explained
from edge3d.files import StrPath, replacing
from edge3d_train.models import Recognizer
from edge3d_train.recipe import Recipe, recipe_from

FORMAT_VERSION = 1
BEST, LAST = "best.pt", "last.pt"


@dataclass(frozen=True)
class Checkpoint:
    recipe: Recipe
    labels: list[str]
    weights: dict[str, torch.Tensor]
    epoch: int  # Epochs finished.
    validation_score: float | None  # The best so far.
    inputs: dict[str, Any]  # What the run was given beside its recipe.
    optimizer: dict[str, Any] | None = None  # Only where the run can be resumed.

    def save(self, path: StrPath) -> None:
        contents = vars(self) | {"recipe": dataclasses.asdict(self.recipe)}
        with replacing(path) as file:
            torch.save({"edge3d_checkpoint": FORMAT_VERSION, **contents}, file)

    @staticmethod
    def locate(path: StrPath) -> Path:
        """A run's folder stands for its best checkpoint."""
        return Path(path, BEST) if Path(path).is_dir() else Path(path)

    @classmethod
    def load(cls, path: StrPath) -> "Checkpoint":
        path = cls.locate(path)
        if not path.is_file():
            raise Error(f"there is no checkpoint at {path}. `edge3d train` writes one.")
        try:
            contents = torch.load(path, map_location="cpu", weights_only=True)
            version = int(contents.pop("edge3d_checkpoint"))
        except Exception as error:  # Torch's own messages suggest unpickling the file.
            raise Error(
                f"{path} is damaged, or is not a checkpoint from `edge3d train`. "
                "To export your own torch model, call edge3d_export.export."
            ) from error
        if version > FORMAT_VERSION:
            raise Error(f"{path} was saved by a newer edge3d. Upgrade edge3d to open it.")
        with explained(f"{path} is damaged"):
            return cls(**contents | {"recipe": recipe_from(contents["recipe"])})

    def model(self) -> Recognizer:
        model = Recognizer(self.recipe.model, len(self.labels))
        with explained("the checkpoint's weights do not fit its network"):
            model.load_state_dict(self.weights)
        return model.eval()
