"""edge3d export"""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edge3d.checking.inputs import make_feeds
from edge3d.cli.output import print_json
from edge3d.errors import Error, import_extra
from edge3d.files import refuse_overwriting
from edge3d.manifest import USUAL_POINTS, Port
from edge3d.terminal import format_bytes, say

if TYPE_CHECKING:
    from edge3d_export.exporter import ExportReport


def main(arguments: Namespace) -> None:
    import_extra("torch", "train")
    from edge3d_export.user_model import is_user_model

    report = (_export_own_model if is_user_model(arguments.source) else _export_checkpoint)(
        arguments
    )
    size = Path(arguments.output).stat().st_size
    if arguments.json:
        print_json({"path": arguments.output, "file_bytes": size} | vars(report))
        return
    if report.swapped:
        say(f"Swapped for edge3d's operators: {', '.join(report.swapped)}.")
    say(f"Against torch, {report.check}.")
    say(
        f"Wrote {arguments.output} ({format_bytes(size)}), of {'; '.join(map(str, report.inputs))}."
    )


def _examples(shapes: dict[str, list[int]]) -> tuple[np.ndarray, ...]:
    ports = [Port(name, "float32", [*shape]) for name, shape in shapes.items()]
    return tuple(make_feeds(ports, np.random.default_rng(1)).values())


def _export_checkpoint(arguments: Namespace) -> "ExportReport":
    from edge3d_export import export
    from edge3d_train.checkpoint import Checkpoint

    if arguments.weights or arguments.shapes:
        raise Error(
            "a checkpoint has its own weights and shapes. Leave --weights and --shapes out."
        )
    refuse_overwriting(Checkpoint.locate(arguments.source), arguments.output)
    checkpoint = Checkpoint.load(arguments.source)
    model, example = checkpoint.model(), _examples({"points": [2, USUAL_POINTS, 3]})
    return export(
        model, example, arguments.output, labels=checkpoint.labels, output_names=model.output_names
    )


def _export_own_model(arguments: Namespace) -> "ExportReport":
    from edge3d_export import export
    from edge3d_export.user_model import load_model

    if not arguments.shapes or not arguments.weights:
        raise Error(
            "your own model needs --shapes, such as points:1x3x1024, and --weights with its state "
            "dict. If it loads its weights itself, pass --weights none."
        )
    for source in (arguments.weights, arguments.source.rpartition(".py:")[0] + ".py"):
        refuse_overwriting(source, arguments.output)
    model = load_model(arguments.source, None if arguments.weights == "none" else arguments.weights)
    return export(
        model, _examples(arguments.shapes), arguments.output, input_names=[*arguments.shapes]
    )
