"""Torch's own exporter, with the batch and a cloud's point count left free."""

import io
import logging
import os
import re
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes.common import OutputFixPass
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from edge3d.compiler import model_file
from edge3d.errors import Error
from edge3d.graph.ports import CLOUD_WIDTHS
from edge3d_export.freeze import frozen
from edge3d_export.portable_calls import PortableCalls
from edge3d_export.size_guards import SizeGuards

Place = tuple[int, int]  # An input's index, and one of its axes.
Shapes = list[Any]  # Of the inputs, in the tracer's symbols.

# Beyond these, a size takes too long to try.
_LARGEST_BATCH, _LARGEST_COUNT = 64, 16_385


@dataclass(frozen=True)
class FreeAxis:
    """The batch, or the point count that some inputs share."""

    name: str
    places: tuple[Place, ...]
    size: int  # As traced.
    doubtful_sizes: tuple[int, ...]  # At which the tracer might have taken another path.
    obstacle: str | None  # Why it must be fixed, where the trace alone shows that.

    @property
    def is_batch(self) -> bool:
        return self.places[0][1] == 0


@dataclass(frozen=True)
class Trace:
    model: ir.Model
    axes: list[FreeAxis]


def _point_axis(x: Tensor) -> int | None:
    if x.ndim != 3 or not x.is_floating_point():
        return None
    if 3 in x.shape[1:]:
        return 1 if x.shape[2] == 3 else 2
    width, count = sorted(x.shape[1:])
    return x.shape.index(count, 1) if width in CLOUD_WIDTHS and count > CLOUD_WIDTHS[-1] else None


def usual_names(examples: list[Tensor]) -> list[str]:
    if len(examples) > 1:
        return [f"input{index}" for index in range(len(examples))]
    return ["points" if _point_axis(examples[0]) else "input"]


@contextmanager
def _quiet_torch() -> Iterator[None]:
    """The exporter warns about torch's own internals, and on a failure prints the whole graph."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


class _Portable(nn.Module):
    def __init__(self, model: nn.Module, note_shapes: Callable[[Shapes], None]) -> None:
        super().__init__()
        self.model, self._note_shapes = model, note_shapes

    def forward(self, *inputs: Tensor) -> Any:
        self._note_shapes([x.shape for x in inputs])
        try:
            with PortableCalls():
                return self.model(*inputs)
        except GuardOnDataDependentSymNode as error:
            raise Error(
                f"the model branches on a tensor's values{_users_line(error)}, which a graph "
                "cannot. Use torch.where, or take the branch out."
            ) from None


def _users_line(error: Exception) -> str:
    libraries = tuple(str(Path(x).parent) + os.sep for x in (torch.__file__, __file__))
    frames = traceback.extract_tb(error.__traceback__)
    own = [x for x in frames if not x.filename.startswith(libraries)]
    return f" at {own[-1].filename}:{own[-1].lineno}" if own else ""


def trace(
    model: nn.Module,
    examples: list[Tensor],
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    fixed: Collection[Place],
) -> Trace:
    wanted = [
        {0: "batch"} | ({axis: "count"} if (axis := _point_axis(x)) else {}) for x in examples
    ]
    axes = [
        {axis: name for axis, name in names.items() if (index, axis) not in fixed}
        for index, names in enumerate(wanted)
    ]
    # The tracer takes a size of one for a constant.
    batches = tuple(
        torch.cat([x, x]) if len(x) == 1 and 0 in names else x
        for x, names in zip(examples, axes, strict=True)
    )
    # The exported program has lost its guards, which the sizes that the model was given still know.
    seen: list[Shapes] = []
    # Choosing among these libraries would add guards on the batch, each of which is then tried.
    with _quiet_torch(), torch.backends.mkldnn.flags(False), torch.backends.nnpack.flags(False):
        program = torch.onnx.export(
            _Portable(
                frozen(model).requires_grad_(False), lambda shapes: seen.append(shapes)
            ).eval(),
            batches,
            dynamo=True,
            optimize=False,
            verbose=False,
            opset_version=model_file.ONNX_OPSET,
            input_names=input_names or usual_names(examples),
            output_names=output_names,
            dynamic_shapes=(tuple(dict.fromkeys(names, torch.export.Dim.AUTO) for names in axes),),
        )
    assert program is not None
    inputs = program.model.graph.inputs
    renames = {
        str(value.shape[axis]): name
        for value, names in zip(inputs, axes, strict=True)
        for axis, name in names.items()
        if value.shape is not None and not isinstance(value.shape[axis], int)
    }
    _rename_axes(program.model, renames)
    # Torch names a tensor that is returned twice only once.
    OutputFixPass()(program.model)
    for value, name in zip(program.model.graph.outputs, output_names or (), strict=False):
        value.name = name
    if not output_names and len(program.model.graph.outputs) == 1:
        program.model.graph.outputs[0].name = "output"
    return Trace(program.model, _free_axes(inputs, seen[-1], axes, batches))


def _free_axes(
    inputs: Sequence[ir.Value],
    shapes: Shapes,
    axes: list[dict[int, str]],
    examples: Sequence[Tensor],
) -> list[FreeAxis]:
    groups: dict[str, list[Place]] = {}
    for index, names in enumerate(axes):
        for axis in names:
            groups.setdefault(str(shapes[index][axis]) if axis else "batch", []).append(
                (index, axis)
            )

    found = []
    for places in groups.values():
        index, axis = places[0]
        size, sizes = examples[index].shape[axis], [shapes[i][a] for i, a in places]
        name = f"the point count of {inputs[index].name}" if axis else "the batch"
        doubtful, obstacle = [], None
        if not all(isinstance(x, torch.SymInt) for x in sizes) or SizeGuards(sizes).pins_the_size():
            obstacle = "the model uses it as a constant"
        else:
            doubtful = SizeGuards(sizes).turning_points()
        largest = max(2 * size, _LARGEST_COUNT if axis else _LARGEST_BATCH)
        if doubtful and doubtful[-1] > largest:
            obstacle = f"the model takes another path at a size of {doubtful[-1]}"
        # A small change may be within the tolerance at a turning point, and show further on.
        doubtful += [2 * x - 1 for x in doubtful if size < x and 2 * x - 1 <= largest]
        found.append(FreeAxis(name, tuple(places), size, tuple(doubtful), obstacle))
    return found


def _rename_axes(model: ir.Model, renames: dict[str, str]) -> None:
    if len(set(renames.values())) < len(renames):  # Two free sizes must not share a name.
        renames = {old: f"{new}{index}" for index, (old, new) in enumerate(renames.items())}
    for value in ir.convenience.create_value_mapping(model.graph).values():
        if value.shape is not None:
            value.shape = ir.Shape(
                [renames.get(str(size), size) for size in map(_plainest, value.shape)]
            )


def _plainest(size: Any) -> Any:
    """`x[:, : n // 4]` has min(n, n // 4) points to the tracer. One size should have one name."""
    found = re.fullmatch(r"Min\((\w+)((?:, \(\1//\d+\))+)\)", str(size))
    strides = re.findall(r"//(\d+)", found[2]) if found else []
    return f"({found[1]}//{max(map(int, strides))})" if found else size
