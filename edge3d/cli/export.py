"""edge3d export"""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from edge3d import pretrained
from edge3d.cli.options import (
    Categories,
    Fields,
    Inputs,
    InputShapes,
    Json,
    count_option,
    names_by_input,
    names_in,
    output_option,
    shapes_option,
)
from edge3d.cli.output import print_json
from edge3d.errors import Error, import_extra
from edge3d.files import refuse_overwriting
from edge3d.manifest import GRID, UNKNOWN_BELOW, USUAL_POINTS, USUAL_SWEEP, XYZ, Port
from edge3d.terminal import format_bytes, say

if TYPE_CHECKING:
    from edge3d_export.exporter import ExportReport
    from edge3d_train.checkpoint import Checkpoint
    from edge3d_train.models import Recognizer
    from edge3d_train.models.bevnet import Detector

_OWN, _CLASSIFIERS, _DETECTORS = "Your own torch model", "Classifiers", "Detectors"
_FARTHEST = 200  # Metres.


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
    integers: Annotated[
        list[str] | None,
        typer.Option("--integer", metavar="INPUT", help="This one is int64.", rich_help_panel=_OWN),
    ] = None,
    as_dict: Annotated[
        bool,
        typer.Option("--dict", help="It takes its inputs in one dict.", rich_help_panel=_OWN),
    ] = False,
    task: Annotated[
        Literal["classify", "segment", "detect"] | None,
        typer.Option(help="How `run` reads its outputs.", rich_help_panel=_OWN),
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(metavar="NAMES", help="As a,b,c, or a .txt file.", rich_help_panel=_OWN),
    ] = None,
    fields: Fields = None,
    categories: Categories = None,
    votes: Annotated[
        int | None, count_option("Average over 1, 2 or 4 turns of each cloud.", _CLASSIFIERS)
    ] = None,
    unknown_below: Annotated[
        float | None,
        typer.Option(
            metavar="PROBABILITY",
            help="Answer `unknown` below this; 0 never does. By default it keeps 90% of the "
            "validation clouds.",
            rich_help_panel=_CLASSIFIERS,
        ),
    ] = None,
    reach: Annotated[
        str | None,
        typer.Option(
            "--range",
            metavar="METRES",
            help="To every side, such as 70, or along x and y, such as 0:70,-40:40.",
            rich_help_panel=_DETECTORS,
        ),
    ] = None,
    sensor_height: Annotated[
        float | None,
        typer.Option(metavar="METRES", help="Above the ground.", rich_help_panel=_DETECTORS),
    ] = None,
    capacity: Annotated[int | None, count_option("The most boxes in a sweep.", _DETECTORS)] = None,
    json: Json = False,
) -> None:
    """Write a checkpoint, or your own torch model, as portable ONNX."""
    import_extra("torch", "train")
    from edge3d_export.user_model import is_user_model

    coverage, answers = _Coverage(reach, sensor_height, capacity), _Answers(votes, unknown_below)
    if is_user_model(source):
        coverage.refuse()
        answers.refuse()
        report = _export_own_model(
            source,
            output,
            weights,
            shapes,
            integers or [],
            as_dict,
            inputs=inputs,
            task=task,
            labels=labels and names_in(labels),
            fields=names_by_input(fields),
            categories=names_by_input(categories),
        )
    elif any((weights, shapes, integers, as_dict, task, labels, fields, categories)):
        raise Error(
            "a checkpoint has its own weights and shapes, task and labels. Leave those options out."
        )
    else:
        report = _export_checkpoint(source, output, inputs, coverage, answers)
    size = Path(output).stat().st_size
    if json:
        print_json({"path": output, "file_bytes": size} | vars(report))
        return
    if report.swapped:
        say(f"Swapped for edge3d's operators: {', '.join(report.swapped)}.")
    for name, why in report.kept.items():
        say(f"Kept {name} as it is, because {why}.")
    for axis, why in report.fixed_axes.items():
        say(f"Fixed {axis}, because {why}.")
    say(f"Against torch, {report.check}.")
    say(f"Wrote {output} ({format_bytes(size)}), of {'; '.join(map(str, report.inputs))}.")


@dataclass(frozen=True)
class _Answers:
    """What the user asks of a classifier. None keeps the model's own."""

    votes: int | None
    unknown_below: float | None

    def refuse(self) -> None:
        if any(value is not None for value in vars(self).values()):
            raise Error(
                "--votes and --unknown-below are for a classifier's checkpoint. Leave them out."
            )

    def apply(self, checkpoint: "Checkpoint") -> tuple["Recognizer", dict[str, float]]:
        """The model, and its settings."""
        model, threshold = checkpoint.classifier(self.votes or 1)
        if self.unknown_below is not None:
            if not 0 <= self.unknown_below <= 1:
                raise Error("--unknown-below is a probability. Give one from 0 to 1.")
            threshold = self.unknown_below
        return model, {UNKNOWN_BELOW: threshold} if threshold else {}


@dataclass(frozen=True)
class _Coverage:
    """What the user asks of a detector. None keeps the model's own."""

    reach: str | None
    sensor_height: float | None
    capacity: int | None

    def refuse(self) -> None:
        if any(value is not None for value in vars(self).values()):
            raise Error(
                "--range, --sensor-height and --capacity are for a detector's checkpoint. "
                "Leave them out."
            )

    def apply(self, model: "Detector") -> None:
        from edge3d_train.models.bevnet import MOST_BOXES

        if self.reach is not None:
            x, y = _parse_range(self.reach)
            model.area = replace(model.area, x=x, y=y)
        if self.sensor_height is not None:
            if not abs(self.sensor_height) <= _FARTHEST:
                raise Error(f"a sensor cannot be {self.sensor_height} m up. Give it in metres.")
            model.area = replace(model.area, sensor_height=self.sensor_height)
        model.capacity = self.capacity or model.capacity
        if model.capacity > MOST_BOXES:
            raise Error(f"--capacity can be at most {MOST_BOXES}. Lower it.")


def _parse_range(text: str) -> list[tuple[float, float]]:
    spelled = text if ":" in text else f"-{text}:{text},-{text}:{text}"
    found = re.fullmatch("N:N,N:N".replace("N", r" *([-+]?\d+\.?\d*) *"), spelled)
    spans = [(float(found[i]), float(found[i + 1])) for i in (1, 3)] if found else []
    if not spans or not all(-_FARTHEST <= low < high <= _FARTHEST for low, high in spans):
        raise Error(
            f"cannot cover the range {text}. Give metres, up to {_FARTHEST}, as 70 or as "
            "0:70,-40:40."
        )
    return spans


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


def _example_sweep(sensor_height: float) -> tuple[Any, ...]:
    import numpy as np

    from edge3d.checking.street import street

    return (street(USUAL_SWEEP // 4, np.random.default_rng(1), -sensor_height)[0][None],)


def _is_grid(shape: Sequence[int]) -> bool:
    return len(shape) == len(GRID) and shape[1] == 1


def _export_checkpoint(
    source: str, output: str, inputs: str | None, coverage: _Coverage, answers: _Answers
) -> "ExportReport":
    import numpy as np

    from edge3d_export import export
    from edge3d_train.checkpoint import BEST, LAST, Checkpoint
    from edge3d_train.models.bevnet import Detector
    from edge3d_train.models.fastpointnn import ANY_CATEGORY

    path = Checkpoint.locate(source)
    refuse_overwriting(
        output, [path, *(path.with_name(name) for name in (BEST, LAST, "log.jsonl"))]
    )
    checkpoint = Checkpoint.load(source)
    model = checkpoint.model()
    fields = [*XYZ, *checkpoint.recipe.model.fields]
    example, settings, categories = _examples({"points": [2, USUAL_POINTS, len(fields)]}), {}, {}
    if isinstance(model, Detector):
        answers.refuse()
        coverage.apply(model)
        height = model.area.sensor_height
        task, settings, example = "detect", {"sensor_height": height}, _example_sweep(height)
    elif model.segments:
        answers.refuse()
        coverage.refuse()
        task = "segment"
        if model.categories:
            example, categories = (*example, np.arange(2)), {"category": model.categories}
    else:
        coverage.refuse()
        task, (model, settings) = "classify", answers.apply(checkpoint)
    return export(
        model,
        example,
        output,
        task=task,
        settings=settings,
        fields={"points": fields},
        categories=categories,
        defaults=dict.fromkeys(categories, ANY_CATEGORY),
        input_names=["points", *categories],
        labels=checkpoint.labels,
        training_splits=checkpoint.training_splits or pretrained.training_splits(source),
        output_names=model.output_names,
        inputs=inputs,
    )


def _export_own_model(
    source: str,
    output: str,
    weights: str | None,
    shapes: InputShapes | None,
    integers: Sequence[str],
    as_dict: bool,
    **options: Any,
) -> "ExportReport":
    from edge3d_export import export
    from edge3d_export.user_model import load_model

    if not shapes or not weights:
        raise Error(
            "your own model needs --shapes, such as points:1x3x1024, and --weights with its state "
            "dict. If it loads its weights itself, pass --weights none."
        )
    for name in set(integers) - shapes.keys():
        raise Error(f"--shapes has no input {name!r}. Name one of: {', '.join(shapes)}.")
    model = load_model(source, None if weights == "none" else weights)
    code = [getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()]]
    refuse_overwriting(output, [weights, *code])
    examples = tuple(
        (x > 0).astype("int64") if name in integers else x
        for name, x in zip(shapes, _examples(shapes), strict=True)
    )
    given = dict(zip(shapes, examples, strict=True)) if as_dict else examples
    return export(model, given, output, input_names=[*shapes], **options)
