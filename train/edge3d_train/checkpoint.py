"""Checkpoints. They hold only tensors and plain values, so loading one runs no code."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from edge3d import pretrained
from edge3d.errors import Error, explained
from edge3d.files import StrPath, replacing
from edge3d.nn import BinaryLayer
from edge3d.ops.binary_conv import from_file_bits, to_file_bits
from edge3d_train.models import VOTES, Model, Recognizer, model_from
from edge3d_train.models.proposals import Block
from edge3d_train.recipe import ModelSettings, Recipe, recipe_from

FORMAT_VERSION = 4  # Earlier versions lack some recipe settings, which take their defaults.
BEST, LAST = "best.pt", "last.pt"
LARGE_TENSOR = 2**15


@dataclass(frozen=True)
class Checkpoint:
    recipe: Recipe
    labels: list[str]
    weights: dict[str, torch.Tensor]
    epoch: int  # Epochs finished.
    validation_score: float | None  # The best so far.
    inputs: dict[str, Any]  # What the run was given beside its recipe.
    optimizer: dict[str, Any] | None = None  # Only where the run can be resumed.
    # A classifier's, for each number of votes. See `edge3d_train.calibration`.
    calibrations: dict[int, dict[str, float]] = dataclasses.field(default_factory=dict)

    @property
    def training_splits(self) -> list[str]:
        """The splits or folds that these weights have seen. Versions 1 and 2 do not say."""
        return self.inputs.get("splits", [])

    def save(self, path: StrPath) -> None:
        contents = vars(self) | {"recipe": dataclasses.asdict(self.recipe)}
        with replacing(path) as file:
            torch.save({"edge3d_checkpoint": FORMAT_VERSION, **contents}, file)

    @staticmethod
    def locate(path: StrPath) -> Path:
        """A run's folder stands for its best checkpoint, and a shipped model's name for its own."""
        if not Path(path).exists() and str(path) in pretrained.names():
            return pretrained.path_of(str(path)).with_suffix(".pt")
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
            if version < 3:  # Those models kept every point.
                contents["recipe"]["model"]["drop_strays"] = False
            for later_setting in ("align_heading", "takes_category"):  # Since version 4.
                contents["recipe"]["model"].setdefault(later_setting, False)
            return cls(**contents | {"recipe": recipe_from(contents["recipe"])})

    def compact(self) -> "Checkpoint":
        """For shipping: no optimiser, each binary layer's weights as signs and magnitudes, and
        large real weights in float16."""
        weights = dict(self.weights)
        for name, layer in self._trainable_model().named_modules():
            if isinstance(layer, BinaryLayer):
                signs = to_file_bits((weights.pop(f"{name}.weight") >= 0).numpy())
                weights[f"{name}.signs"] = torch.from_numpy(signs)
                weights[f"{name}.alpha"] = layer.alpha().detach().clone()
        for name, x in weights.items():
            if x.is_floating_point() and x.numel() >= LARGE_TENSOR:
                weights[name] = x.half()
        return dataclasses.replace(self, weights=weights, optimizer=None)

    def model_for(self, settings: ModelSettings, labels: list[str]) -> Model:
        """A start for fine-tuning. With other classes, the layer that scores them starts afresh."""
        own = self.recipe.model
        if (own.network, own.width) != (settings.network, settings.width):
            raise Error(
                f"the starting model is a {own.network} of width {own.width}. "
                "Use a recipe for that."
            )
        if own.cell and settings.cell is None:
            raise Error(
                f"the starting model has cells of {own.cell}, and the recipe names no size. Add "
                f"--set model.cell={own.cell} to keep them, or --set model.cell=0 to fit each "
                "cloud to the grid."
            )
        model, weights = model_from(settings, labels), self._trainable_model().state_dict()
        if labels != self.labels:
            # The weights to drop are those whose shape depends on the number of classes.
            names = ["a 1", "b 1", "c 1"]
            two, three = (model_from(own, names[:count]).state_dict() for count in (2, 3))
            weights = {key: x for key, x in weights.items() if two[key].shape == three[key].shape}
        if own.fields != settings.fields:
            weights = _with_new_fields(weights, model, own.fields)
        model.load_state_dict(weights, strict=False)
        return model

    def model(self) -> Model:
        """In evaluation mode, with one vote and uncalibrated scores."""
        model = self._trainable_model()
        for block in list(model.modules()):
            if isinstance(block, Block) and block.binary:
                block.make_exact()
        return model

    def classifier(self, votes: int = 1) -> tuple[Recognizer, float | None]:
        """As it is exported, and the probability below which it should answer "unknown"."""
        model = self.model()
        assert isinstance(model, Recognizer)
        if votes not in VOTES:
            raise Error(f"a cloud cannot be turned {votes} ways. Ask for 1, 2 or 4 votes.")
        if votes > 1 and not model.settings.align_heading:
            raise Error(
                "this model knows only the headings of its training data, so it cannot vote over "
                "turns. Fine-tune it with model.align_heading = true."
            )
        calibration = self.calibrations.get(votes, {})
        model.votes, model.temperature = votes, calibration.get("temperature", 1.0)
        return model, calibration.get("unknown_below")

    def _trainable_model(self) -> Model:
        model = model_from(self.recipe.model, self.labels)
        with explained("the checkpoint's weights do not fit its network"):
            weights = dict(self.weights)
            for name in [key.removesuffix(".signs") for key in weights if key.endswith(".signs")]:
                shape = model.get_parameter(f"{name}.weight").shape
                is_plus = torch.from_numpy(
                    from_file_bits(weights.pop(f"{name}.signs").numpy(), shape)
                )
                alpha = weights.pop(f"{name}.alpha").reshape(-1, *[1] * (len(shape) - 1))
                weights[f"{name}.weight"] = torch.where(is_plus, alpha, -alpha)
            model.load_state_dict(weights)
        return model.eval()


def _with_new_fields(
    weights: dict[str, Any], model: Model, old_fields: tuple[str, ...]
) -> dict[str, Any]:
    """Fields are the last inputs of the layers that read them. They start with no effect."""
    if old_fields:
        raise Error(f"the starting model takes {', '.join(old_fields)}. Set model.fields to that.")
    wanted = model.state_dict()
    return {
        key: torch.nn.functional.pad(x, (0, wanted[key].shape[1] - x.shape[1]))
        if key.endswith((".centre.weight", ".neighbour.weight"))
        else x
        for key, x in weights.items()
    }
