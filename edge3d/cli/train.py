"""edge3d train"""

from argparse import Namespace
from pathlib import Path

from edge3d.cli.output import print_json
from edge3d.errors import import_extra
from edge3d.terminal import say


def main(arguments: Namespace) -> None:
    torch = import_extra("torch", "train")
    from edge3d_train import data
    from edge3d_train.checkpoint import BEST, Checkpoint
    from edge3d_train.loop import train
    from edge3d_train.recipe import load_recipe

    flags = {"epochs": arguments.epochs, "seed": arguments.seed}
    changes = [f"{key}={value}" for key, value in flags.items() if value is not None]
    recipe = load_recipe(arguments.recipe, arguments.set + changes)
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    folder = Path(arguments.output)
    teacher, start = (
        Checkpoint.load(x) if x else None for x in (arguments.teacher, arguments.start_from)
    )
    best = train(recipe, data.load(arguments.data), folder, arguments.fold, teacher, start)

    if arguments.json:
        print_json(
            {
                "checkpoint": str(folder / BEST),
                "epoch": best.epoch,
                "validation": best.validation_score,
            }
        )
        return
    score = "" if best.validation_score is None else f", {best.validation_score:.2%} on validation"
    say(f"Saved {folder / BEST} (epoch {best.epoch}{score}). `edge3d export` turns it into ONNX.")
