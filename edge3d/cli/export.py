"""edge3d export"""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge3d import pretrained
from edge3d.cli.options import Inputs, InputShapes, Json, output_option, shapes_option
from edge3d.cli.output import print_json
from edge3d.errors import Error, import_extra
from edge3d.files import refuse_overwriting
from edge3d.manifest import GRID, USUAL_POINTS, Port
from edge3d.terminal import format_bytes, say

if TYPE_CHECKING:
    from edge3d_export.exporter import ExportReport

_OWN = "Your own torch model"


def export(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help="A .pt file, a run's folder, or 'net.py:Net(40)'."),
    ],
    output: Annotated[str, output_option("MODEL", "Where to write the model.")] = "model.onnx",
    inputs: Inputs = None,
    weights: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Its state dict, or `none`.", rich_help_panel=_OWN),
    ] = None,
    shapes: Annotated[
        InputShapes | None, shapes_option("Its inputs, such as points:1x3x1024.", _OWN)
    ] = None,
    json: Json = False,
) -> None:
    """Write a checkpoint, or your own torch model, as portable ONNX."""
    import_extra("torch", "train")
    from edge3d_export.user_model import is_user_model

    if is_user_model(source):
        report = _export_own_model(source, output, inputs, weights, shapes)
    elif weights or shapes:
        raise Error(
            "a checkpoint has its own weights and shapes. Leave --weights and --shapes out."
        )
    else:
        report = _export_checkpoint(source, output, inputs)
    size = Path(output).stat().st_size
    if json:
        print_json({"path": output, "file_bytes": size} | vars(report))
        return
    if report.swapped:
        say(f"Swapped for edge3d's operators: {', '.join(report.swapped)}.")
    say(f"Against torch, {report.check}.")
    say(f"Wrote {output} ({format_bytes(size)}), of {'; '.join(map(str, report.inputs))}.")


def _examples(shapes: Mapping[str, Sequence[int]]) -> tuple[Any, ...]:
    """Values to trace with. Those of three axes suit a cloud in either layout."""
    import numpy as np

    from edge3d.checking.inputs import made_up

    rng = np.random.default_rng(1)
    return tuple(
        rng.uniform(-0.5, 0.5, shape).astype(np.float32)
        if len(shape) == 3
        else made_up(Port(name, "float32", [*shape], GRID if _is_grid(shape) else None), shape, rng)
        for name, shape in shapes.items()
    )


def _is_grid(shape: Sequence[int]) -> bool:
    return len(shape) == len(GRID) and shape[1] == 1


def _export_checkpoint(source: str, output: str, inputs: str | None) -> "ExportReport":
    from edge3d_export import export
    from edge3d_train.checkpoint import BEST, LAST, Checkpoint

    path = Checkpoint.locate(source)
    refuse_overwriting(
        output, [path, *(path.with_name(name) for name in (BEST, LAST, "log.jsonl"))]
    )
    checkpoint = Checkpoint.load(source)
    model = checkpoint.model()
    return export(
        model,
        _examples({"points": [2, USUAL_POINTS, 3]}),
        output,
        task="segment" if model.segments else "classify",
        labels=checkpoint.labels,
        training_splits=checkpoint.training_splits or pretrained.training_splits(source),
        output_names=model.output_names,
        inputs=inputs,
    )


def _export_own_model(
    source: str, output: str, inputs: str | None, weights: str | None, shapes: InputShapes | None
) -> "ExportReport":
    from edge3d_export import export
    from edge3d_export.user_model import load_model

    if not shapes or not weights:
        raise Error(
            "your own model needs --shapes, such as points:1x3x1024, and --weights with its state "
            "dict. If it loads its weights itself, pass --weights none."
        )
    model = load_model(source, None if weights == "none" else weights)
    code = [getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()]]
    refuse_overwriting(output, [weights, *code])
    return export(model, _examples(shapes), output, input_names=[*shapes], inputs=inputs)
