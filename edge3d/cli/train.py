"""edge3d train"""

from pathlib import Path
from typing import Annotated

import typer

from edge3d.cli.options import Fold, Json, count_option, output_option
from edge3d.cli.output import print_json
from edge3d.errors import import_extra
from edge3d.files import refuse_overwriting
from edge3d.terminal import say

_RECIPE, _OTHER_MODELS = "Changing the recipe", "Learning from another model"


def train(
    recipe_name: Annotated[
        str, typer.Argument(metavar="RECIPE", help="A shipped recipe's name, or a TOML file.")
    ],
    data: Annotated[
        list[str],
        typer.Option(
            metavar="PATH", help="A data set's folder, or a .npz pack. Repeat it to join several."
        ),
    ],
    output: Annotated[str, output_option("RUN_DIR", "The run's folder.")],
    fold: Fold = None,
    epochs: Annotated[int | None, count_option("Passes over the data.", _RECIPE)] = None,
    seed: Annotated[
        int | None, typer.Option(help="Of every random choice.", rich_help_panel=_RECIPE)
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Any other setting.", rich_help_panel=_RECIPE
        ),
    ] = None,
    teacher: Annotated[
        str | None,
        typer.Option(
            metavar="CHECKPOINT",
            help="Also learn from this model's scores.",
            rich_help_panel=_OTHER_MODELS,
        ),
    ] = None,
    start_from: Annotated[
        str | None,
        typer.Option(
            metavar="CHECKPOINT",
            help="Fine-tune this, or a shipped model.",
            rich_help_panel=_OTHER_MODELS,
        ),
    ] = None,
    paste: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Single objects to paste into a detector's sweeps."),
    ] = None,
    threads: Annotated[int | None, count_option("CPU threads, if not all.")] = None,
    json: Json = False,
) -> None:
    """Train a network, or resume its run."""
    torch = import_extra("torch", "train")
    from edge3d_train import loop
    from edge3d_train.checkpoint import BEST, LAST, Checkpoint
    from edge3d_train.data import Dataset, load
    from edge3d_train.models.fastpointnn import SEGMENTERS
    from edge3d_train.recipe import load_recipe

    flags = {"epochs": epochs, "seed": seed}
    changes = [f"{key}={value}" for key, value in flags.items() if value is not None]
    recipe = load_recipe(recipe_name, [*(settings or ()), *changes])
    if threads:
        torch.set_num_threads(threads)
    folder, given = Path(output), (teacher, start_from)
    for name in (BEST, LAST):
        refuse_overwriting(folder / name, [Checkpoint.locate(x) for x in given if x])
    taught_by, start = (Checkpoint.load(x) if x else None for x in given)
    segments, fields = recipe.model.network in SEGMENTERS, recipe.model.fields
    dataset = Dataset.joined([load(path, with_parts=segments, fields=fields) for path in data])
    pasted = load(paste).training_part() if paste else None
    best = loop.train(recipe, dataset, folder, fold, taught_by, start, pasted)

    if json:
        saved = {"checkpoint": str(folder / BEST), "epoch": best.epoch}
        print_json(saved | {"validation": best.validation_score})
        return
    score = "" if best.validation_score is None else f", {best.validation_score:.2%} on validation"
    say(f"Saved {folder / BEST} (epoch {best.epoch}{score}). `edge3d export` turns it into ONNX.")
