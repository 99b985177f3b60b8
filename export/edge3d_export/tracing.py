"""Torch's own exporter, with the batch and a cloud's point count left free."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor, nn

from edge3d.compiler import model_file
from edge3d_export.adapt import PortableCalls
from edge3d_export.freeze import frozen


def _point_axis(x: Tensor) -> int | None:
    if x.ndim != 3 or not x.is_floating_point():
        return None
    return 1 if x.shape[2] == 3 else 2 if x.shape[1] == 3 else None


def _input_names(examples: list[Tensor]) -> list[str]:
    if len(examples) > 1:
        return [f"input{index}" for index in range(len(examples))]
    return ["points" if _point_axis(examples[0]) else "input"]


@contextmanager
def _quiet_torch() -> Iterator[None]:
    """The exporter warns about torch's own internals, which a user can do nothing about."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


class _Portable(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Any:
        with PortableCalls():
            return self.model(*inputs)


def trace(
    model: nn.Module,
    examples: list[Tensor],
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
) -> ir.Model:
    # The tracer takes a size of one for a constant.
    batches = tuple(torch.cat([x, x]) if len(x) == 1 else x for x in examples)
    axes = [{0: "batch"} | ({axis: "count"} if (axis := _point_axis(x)) else {}) for x in batches]
    with _quiet_torch():
        program = torch.onnx.export(
            _Portable(frozen(model)).eval(),
            batches,
            dynamo=True,
            optimize=False,
            verbose=False,
            opset_version=model_file.ONNX_OPSET,
            input_names=input_names or _input_names(examples),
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
    if not output_names and len(program.model.graph.outputs) == 1:
        program.model.graph.outputs[0].name = "output"
    return program.model


def _rename_axes(model: ir.Model, renames: dict[str, str]) -> None:
    if len(set(renames.values())) < len(renames):  # Two free sizes must not share a name.
        renames = {old: f"{new}{index}" for index, (old, new) in enumerate(renames.items())}
    for value in ir.convenience.create_value_mapping(model.graph).values():
        if value.shape is not None:
            value.shape = ir.Shape([renames.get(str(size), size) for size in value.shape])
