"""edge3d build"""

import enum
import traceback
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from edge3d import backends
from edge3d.cli.options import (
    Categories,
    Fields,
    Inputs,
    InputShapes,
    Json,
    Threads,
    amount,
    names_by_input,
    output_option,
    shapes_option,
)
from edge3d.cli.output import print_json, print_layers
from edge3d.errors import Error
from edge3d.terminal import format_bytes, say

if TYPE_CHECKING:
    from edge3d.compiler.pipeline import PassReport

_PRECISION, _RANGE, _INSIGHT = "Precision", "The range of a TensorRT plan", "Looking inside"
_NODES_NAMED = 4

BackendName = enum.Enum("BackendName", {name: name for name in ("auto", *backends.NAMES)})  # type: ignore[misc]


def build(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="An ONNX file, or a shipped model's name.")
    ],
    output: Annotated[str, output_option("ENGINE", "Where to write the engine.")] = "engine.plan",
    int1: Annotated[
        bool,
        typer.Option(
            "--int1", help="Run binary layers on packed bits.", rich_help_panel=_PRECISION
        ),
    ] = False,
    int8: Annotated[
        bool,
        typer.Option(
            "--int8",
            help="Run float layers in 8 bits, calibrated on --inputs.",
            rich_help_panel=_PRECISION,
        ),
    ] = False,
    int8_error: Annotated[
        float,
        typer.Option(
            parser=amount,
            metavar="SHARE",
            help="How far --int8 may move the outputs, beside their spread.",
            rich_help_panel=_PRECISION,
        ),
    ] = 0.05,
    fp16: Annotated[
        bool,
        typer.Option("--fp16", help="Run float layers in float16.", rich_help_panel=_PRECISION),
    ] = False,
    backend: Annotated[
        BackendName, typer.Option(help="`auto` takes the first that can run the model.")
    ] = BackendName["auto"],
    inputs: Inputs = None,
    cloud: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT:LAYOUT",
            help="Says that an input is a cloud, as points:BNC or points:BCN.",
        ),
    ] = None,
    fields: Fields = None,
    categories: Categories = None,
    min_shapes: Annotated[InputShapes | None, shapes_option("The smallest inputs.", _RANGE)] = None,
    opt_shapes: Annotated[
        InputShapes | None, shapes_option("The usual inputs, such as points:1x1024x3.", _RANGE)
    ] = None,
    max_shapes: Annotated[InputShapes | None, shapes_option("The largest inputs.", _RANGE)] = None,
    explain: Annotated[
        bool,
        typer.Option(
            "--explain", help="Show what each pass changed or declined.", rich_help_panel=_INSIGHT
        ),
    ] = False,
    debug: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER",
            help="Save the graph after each pass, and show tracebacks.",
            rich_help_panel=_INSIGHT,
        ),
    ] = None,
    threads: Threads = 1,
    json: Json = False,
) -> None:
    """Build an engine from a model."""
    from edge3d.compiler import build as compiler

    try:
        report = compiler.build(
            model,
            output,
            int1=int1,
            int8=int8,
            int8_error=int8_error,
            fp16=fp16,
            backend=backend.value,
            inputs=inputs,
            clouds=dict(text.rpartition(":")[::2] for text in cloud or ()),
            fields=names_by_input(fields),
            categories=names_by_input(categories),
            threads=threads,
            min_shapes=min_shapes,
            opt_shapes=opt_shapes,
            max_shapes=max_shapes,
            debug_folder=debug,
        )
    except Error:
        if debug:
            traceback.print_exc()
        raise
    if json:
        print_json(vars(report) if explain else report)
        return
    if explain:
        _print_passes(report.passes)
    print_layers(report.layers)
    say(f"\nAgainst the model, {report.check}.")
    size = format_bytes(report.file_bytes)
    say(f"Wrote {report.path} ({size}) for the {report.backend} back end.")
    if report.advice:
        say(report.advice)


def _print_passes(passes: Sequence["PassReport"]) -> None:
    for number, report in enumerate(passes, 1):
        is_idle = not report.remarks and report.nodes_before == report.nodes_after
        size = (
            "nothing to do" if is_idle else f"{report.nodes_before} to {report.nodes_after} nodes"
        )
        say(f"{number:2} {report.name}: {size}")
        nodes_of = defaultdict(list)
        for remark in report.remarks:
            nodes_of[remark.is_change, remark.text].append(remark.node)
        for (is_change, text), names in nodes_of.items():
            more = f" and {len(names) - _NODES_NAMED} more" if len(names) > _NODES_NAMED else ""
            verdict = "changed" if is_change else "declined"
            say(f"     {verdict} {', '.join(names[:_NODES_NAMED])}{more}: {text}")
    say()
