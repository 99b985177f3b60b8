"""Output that several subcommands share."""

import dataclasses
import json
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from edge3d.terminal import table

if TYPE_CHECKING:
    from edge3d.compiler.lowering import Layer


def print_json(report: object) -> None:
    print(json.dumps(_jsonable(report), indent=2))


def print_json_line(report: object) -> None:
    print(json.dumps(_jsonable(report)), flush=True)


def _jsonable(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        value = {x.name: getattr(value, x.name) for x in dataclasses.fields(value) if x.repr}
    if isinstance(value, dict):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_layers(layers: Sequence["Layer"]) -> None:
    rows = [(x.name, "x".join(map(str, x.weight_shape)), x.precision, x.reason) for x in layers]
    table(("layer", "weights", "runs as", "because"), rows, text_columns=4)
