"""The arguments that several commands share, and the parsers of their values."""

import math
import re
import string
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import typer

from edge3d.errors import Error, explained
from edge3d.files import read_bytes


def count(text: str | int) -> int:
    if not str(text).isdecimal() or int(text) < 1:
        raise typer.BadParameter(f"{text!r} is not a positive whole number")
    return int(text)


def amount(text: str | float) -> float:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e-?\d+)?", str(text)) or not 0 < float(text) < math.inf:
        raise typer.BadParameter(f"{text!r} is not a positive number")
    return float(text)


def quantity(text: str, units: Mapping[str, float], usual: str) -> float:
    sizes = {name.lower(): size for name, size in units.items()} | {"": units[usual]}
    number = text.rstrip(string.ascii_letters + "µ")
    if (size := sizes.get(text[len(number) :].lower())) is None:
        raise typer.BadParameter(f"give {text!r} in one of: {', '.join(units)}")
    return amount(number.strip()) * size


class ColumnNames(list[str]):
    @classmethod
    def parse(cls, text: str) -> "ColumnNames | int":
        """Or only how many there are."""
        return cls(map(str.strip, text.split(","))) if "," in text else count(text)


class InputShapes(dict[str, list[int]]):
    @classmethod
    def parse(cls, text: str) -> "InputShapes":
        matches = [re.fullmatch(r"(.+):(\d+(?:x\d+)*)", item) for item in text.split(",")]
        if not all(matches):
            raise typer.BadParameter(f"write shapes as points:1x1024x3, not {text!r}")
        return cls({match[1]: list(map(int, match[2].split("x"))) for match in matches if match})


def count_option(text: str, panel: str | None = None) -> Any:
    return typer.Option(parser=count, metavar="N", help=text, rich_help_panel=panel)


def shapes_option(text: str, panel: str | None = None) -> Any:
    return typer.Option(
        parser=InputShapes.parse, metavar="NAME:AxBxC", help=text, rich_help_panel=panel
    )


def output_option(metavar: str, text: str) -> Any:
    return typer.Option("--output", "-o", metavar=metavar, help=text)


_FILES = "Reading files"

EnginePath = Annotated[str, typer.Argument(metavar="ENGINE", help="A plan from `edge3d build`.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
Threads = Annotated[int, count_option("CPU threads.")]
Shapes = Annotated[InputShapes | None, shapes_option("Input shapes, such as points:8x1024x3.")]
SourceModel = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="MODEL", help="The source model, if not the one that the engine names."
    ),
]
Inputs = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="Also check on this file, or folder, of real inputs."),
]
Data = Annotated[
    str,
    typer.Option(metavar="PATH", help="A .npz pack, a published data set or your own folder."),
]
Fold = Annotated[int | None, typer.Option(help="The held-out fold of a cross-validated data set.")]
Layout = Annotated[
    Literal["kitti", "nuscenes", "sydney"] | None,
    typer.Option(help="Of .bin files.", rich_help_panel=_FILES),
]
Columns = Annotated[
    ColumnNames | None,
    typer.Option(
        parser=ColumnNames.parse,
        metavar="N|NAMES",
        help="Of a file with no header: how many, or their names, such as x,y,z,intensity.",
        rich_help_panel=_FILES,
    ),
]
Topic = Annotated[str | None, typer.Option(help="Of bags.", rich_help_panel=_FILES)]
IntensityMax = Annotated[
    float | None,
    typer.Option(
        parser=amount,
        metavar="VALUE",
        help="The stored intensity that stands for 1.",
        rich_help_panel=_FILES,
    ),
]
Category = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of the object, for a model that takes one.")
]
MinScore = Annotated[
    float, typer.Option(min=0, max=1, metavar="SCORE", help="Of a detector's boxes.")
]


def names_by_input(texts: list[str] | None) -> dict[str, list[str]]:
    """From several INPUT:a,b,c, where the names may also be a file with one to a line."""
    for text in texts or ():
        if ":" not in text:
            raise Error(f"{text!r} names no input. Write it as INPUT:{text}.")
    pairs = (text.split(":", 1) for text in texts or ())
    return {name: names_in(names) for name, names in pairs}


def names_in(text: str) -> list[str]:
    if not text.endswith(".txt"):
        return [name.strip() for name in text.split(",")]
    with explained(f"cannot read {text}", "Save it as UTF-8, with a name on each line."):
        lines = read_bytes(text).decode("utf-8-sig").splitlines()
    return [line.strip() for line in lines if line.strip()]


Fields = Annotated[
    list[str] | None,
    typer.Option(metavar="INPUT:NAMES", help="An input's channels, as points:x,y,z,intensity."),
]
Categories = Annotated[
    list[str] | None,
    typer.Option(metavar="INPUT:NAMES", help="An input's choices, as kind:chair,table."),
]
