"""Recipes: everything that decides a training run, in TOML."""

import dataclasses
import sys
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import UnionType
from typing import Any, Literal

from edge3d.errors import Error, explained
from edge3d.files import read_bytes
from edge3d.io.fields import NORMALS
from edge3d.manifest import XYZ
from edge3d_train.augment import Augmentation
from edge3d_train.detection.augment import SceneAugmentation

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_SHIPPED = Path(__file__).parent / "recipes"


@dataclass(frozen=True)
class ModelSettings:
    network: str = "voxnet"
    binary: bool = False
    scale: Literal["channel", "layer"] = "channel"
    # Voxel networks: a cell's side. Zero fits each cloud to the grid. So does leaving it out,
    # which is refused when fine-tuning a model that has a cell size.
    cell: float | None = None
    drop_strays: bool = True  # Classifiers and segmenters: see `edge3d.ops.drop_strays`.
    align_heading: bool = True  # Likewise: see `edge3d.ops.align_heading`.
    # The share of aligned clouds that a classifier trains on at a random quarter turn. Voting
    # needs those poses.
    other_poses: float = 0.5
    takes_category: bool = True  # Segmenters, where the data has several.
    # Point networks: what they take of each point after x, y and z, such as ["intensity"].
    fields: tuple[str, ...] = ()
    width: float = 1.0  # Point networks and detectors: multiplies their channels.
    sensor_height: float = 1.73  # Detectors: metres above the ground. This is KITTI's.

    def __post_init__(self) -> None:
        if len({*XYZ, *self.fields}) < len(XYZ) + len(self.fields):
            raise Error("model.fields must name each field once, without x, y and z. Correct it.")
        if set(self.fields) & set(NORMALS) and (self.align_heading or not self.normal_columns):
            raise Error(
                f"normals must turn with their cloud. List {', '.join(NORMALS)} together, and set "
                "model.align_heading = false."
            )

    @property
    def normal_columns(self) -> slice | None:
        """Among a point's values."""
        starts = [i for i in range(len(self.fields)) if self.fields[i : i + 3] == NORMALS]
        return slice(len(XYZ) + starts[0], len(XYZ) + starts[0] + 3) if starts else None


@dataclass(frozen=True)
class OptimizerSettings:
    method: Literal["adamw", "muon", "nesterov"] = "adamw"
    rate: float = 0.002
    final_rate: float = 1e-6
    schedule: Literal["cosine", "exponential", "halving"] = "cosine"
    halve_every: int = 20  # Epochs.
    weight_decay: float = 0.0
    # BinaryConnect's method: binary layers' weights start anywhere in [-1, 1], and each layer's
    # rate is scaled up by the inverse of its Glorot coefficient to match.
    glorot_rates: bool = False


@dataclass(frozen=True)
class LossSettings:
    kind: Literal["cross_entropy", "squared_hinge"] = "cross_entropy"
    label_smoothing: float = 0.0
    # The weight of the binarisation error. The paper sums it over each layer's weights, which
    # swamps the rest of the loss.
    gamma: float = 0.0
    gamma_over: Literal["mean", "sum"] = "mean"
    teacher_share: float = 0.7  # Of the loss, when there is a teacher.
    temperature: float = 2.0
    refined_boxes: int = 160  # Detectors: how many of each scene train the second stage.


@dataclass(frozen=True)
class Recipe:
    epochs: int = 40
    passes: int = 1  # Over the data in an epoch. A GPU makes one faster than it saves a model.
    batch_size: int = 32
    seed: int = 0
    validation: float = 0.1  # The share of the training split that chooses the checkpoint.
    # Draws every class equally often, and validates by mean per-class accuracy.
    balance_classes: bool = False
    # On a CPU, trains on edge3d's kernels. `edge3d_train.fused` says what they do differently.
    fused: bool = True
    model: ModelSettings = field(default_factory=ModelSettings)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    augment: Augmentation = field(default_factory=Augmentation)
    scenes: SceneAugmentation = field(default_factory=SceneAugmentation)  # For detectors.

    def __post_init__(self) -> None:
        for holds, rule in [
            (self.epochs >= 1, "epochs must be at least 1"),
            (self.passes >= 1, "passes must be at least 1"),
            (self.batch_size >= 2, "batch_size must be at least 2, for batch norm"),
            (self.validation < 1, "validation must be a share below 1"),
            (self.optimizer.rate > 0, "optimizer.rate must be positive"),
            (self.optimizer.halve_every >= 1, "optimizer.halve_every must be at least 1"),
            (self.augment.turns >= 1, "augment.turns must be at least 1"),
            (set(self.augment.mirror) <= set("xyz"), "augment.mirror may name only x, y and z"),
        ]:
            if not holds:
                raise Error(f"{rule}. Correct the recipe.")


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load_recipe(name_or_path: str, overrides: Sequence[str] = ()) -> Recipe:
    """Reads a shipped recipe or a file. Each override is a line of TOML, such as `epochs=5`."""
    table = _read_table(name_or_path, Path())
    for line in overrides:
        with explained(f"cannot read the setting {line}", "Write it as TOML: loss.gamma=0.01"):
            table = _merged(table, tomllib.loads(line))
    return recipe_from(table)


def recipe_from(table: Mapping[str, Any]) -> Recipe:
    return _convert(Recipe, table, "")


def _read_table(name_or_path: str, folder: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    shipped = name_or_path in shipped_recipes()
    path = _SHIPPED / f"{name_or_path}.toml" if shipped else folder / name_or_path
    if not path.is_file():
        raise Error(
            f"there is no recipe {name_or_path}. Give a TOML file or one of: "
            f"{', '.join(shipped_recipes())}."
        )
    if path.resolve() in seen:
        raise Error(f"the recipe {path} extends itself. Correct its `extends`.")
    with explained(f"{path} is not valid TOML"):
        table = tomllib.loads(read_bytes(path).decode("utf-8-sig"))
    if base := table.pop("extends", None):
        return _merged(_read_table(str(base), path.parent, (*seen, path.resolve())), table)
    return table


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged


def _convert(kind: Any, value: Any, key: str) -> Any:
    if dataclasses.is_dataclass(kind) and isinstance(value, Mapping):
        fields = typing.get_type_hints(kind)
        prefix = f"{key}." if key else ""
        if unknown := sorted(value.keys() - fields.keys()):
            raise Error(f"a recipe has no {prefix}{unknown[0]}. Use one of: {', '.join(fields)}.")
        converted = {name: _convert(fields[name], value[name], prefix + name) for name in value}
        return typing.cast(Any, kind)(**converted)
    if isinstance(kind, UnionType):  # `X | None`
        return None if value is None else _convert(typing.get_args(kind)[0], value, key)
    if typing.get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_convert(typing.get_args(kind)[0], item, key) for item in items)
    if choices := typing.get_args(kind):
        if value not in choices:
            raise Error(f"{key} cannot be {value!r}. Use one of: {', '.join(choices)}.")
        return value
    if type(value) is not kind and (type(value), kind) != (int, float):
        wanted = "table" if dataclasses.is_dataclass(kind) else kind.__name__
        raise Error(f"{key} must be of type {wanted}, not {value!r}. Correct the recipe.")
    if kind in (int, float) and not value >= 0:
        raise Error(f"{key} must be zero or more. Correct the recipe.")
    return kind(value)
