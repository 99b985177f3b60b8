"""Exports a torch model, and checks the file against it."""

import ast
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes import common
from torch import nn

import edge3d
from edge3d.checking.cases import users_files
from edge3d.checking.compare import NOTHING_CHECKED, Comparison
from edge3d.compiler import model_file
from edge3d.compiler.passes.binary.fold_thresholds import fold_thresholds
from edge3d.compiler.passes.canonical.fold_affine import fold_affine
from edge3d.compiler.passes.canonical.simplify import simplify, simplify_keeping_float64
from edge3d.compiler.pipeline import Pipeline
from edge3d.compiler.target import PORTABLE
from edge3d.errors import Error, explained
from edge3d.files import StrPath, refuse_overwriting, write_bytes
from edge3d.graph.float_layers import WEIGHTED
from edge3d.graph.functions import functions_for
from edge3d.graph.nodes import serialize
from edge3d.graph.ports import input_ports, output_ports
from edge3d.manifest import Port
from edge3d.ops import binary_conv
from edge3d_export.adapt import compare_helpers, find_helpers
from edge3d_export.check import ExportCheck, WrongAlong, run_torch
from edge3d_export.flat_model import FlatModel
from edge3d_export.portable_calls import PortableCalls
from edge3d_export.tracing import FreeAxis, trace, usual_names


@dataclass(frozen=True)
class ExportReport:
    swapped: list[str]  # The model's own functions that edge3d's operators replaced.
    inputs: list[Port]
    check: Comparison
    kept: dict[str, str]  # Functions that only share a name with one of ours, and how they differ.
    fixed_axes: dict[str, str]  # Those that could not be left free, and why.


def export(
    model: nn.Module,
    example_input: Any,
    path: StrPath,
    *,
    task: str | None = None,
    labels: Sequence[str] | None = None,
    training_splits: Sequence[str] = (),
    settings: Mapping[str, float] | None = None,
    fields: Mapping[str, Sequence[str]] | None = None,
    categories: Mapping[str, Sequence[str]] | None = None,
    defaults: Mapping[str, int] | None = None,
    inputs: StrPath | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> ExportReport:
    """Writes portable ONNX, once stock ONNX Runtime has run it to the model's own result.

    The batch, and the point count of a cloud, [B, N, 3] or [B, 3, N], are left free where the graph
    is right at other sizes. The usual helpers of PointNet++ and DGCNN code are swapped for edge3d's
    operators where they mean the same: see `edge3d_export.point_helpers`. FPS always starts at the
    first point, and `torch.randperm` always gives one order.
    The report gives the reason for each axis that is fixed and each helper kept.

    Args:
        model: exported as in evaluation mode, and left unchanged.
        example_input: one tensor, or a tuple of them, with the batch first. Dicts of them serve
            too, and their keys then name the inputs, as those of a dict name the outputs.
        task: "classify", "segment" or "detect". Without one, a model that gives a row of scores
            for each item is a classifier.
        labels: class names. They travel on into the engine, as do the next two.
        training_splits: the splits or folds that the model has seen, which `eval` will not score.
        settings: what the task needs to know, such as a sensor's height.
        fields: by input name, what each of its channels holds, such as x, y, z and intensity.
        categories: by input name, the names that an index or a one-hot row picks from.
        defaults: by input name, the category's index where a caller gives none.
        inputs: a file or a folder of real data, to check on as well.
    """
    refuse_overwriting(path, users_files(inputs))
    model = FlatModel(model, example_input)
    examples, calls = model.examples, PortableCalls()
    with explained("the model cannot run on the example input"):
        helpers = compare_helpers(
            find_helpers(model), lambda: run_torch(model, examples, torch.float32)
        )
        with torch.no_grad(), helpers.swapped(), calls:
            output_keys = copy.deepcopy(model).cpu().float().eval().output_keys(*model.examples)
    input_names = input_names or model.input_keys or usual_names(examples)
    if output_keys and not output_names:
        output_names = [f"{x}_out" if x in input_names else x for x in output_keys]

    remedy = f"Make it traceable by torch.export.{helpers.notes()}"
    fixed: dict[FreeAxis, str] = {}
    while True:  # Each turn but the last fixes an axis.
        with explained("torch cannot export this model", remedy), helpers.swapped():
            places = [place for axis in fixed for place in axis.places]
            traced = trace(model, examples, input_names, output_names, places)
        if obstacles := {axis: axis.obstacle for axis in traced.axes if axis.obstacle}:
            fixed |= obstacles
            continue
        exported = traced.model
        _make_portable(exported)
        described = model_file.Description(
            model_file.task_for(task, output_ports(exported.graph)),
            None if labels is None else list(labels),
            list(training_splits),
            dict(settings or {}),
            {name: list(x) for name, x in (fields or {}).items()},
            {name: list(x) for name, x in (categories or {}).items()},
            dict(defaults or {}),
        )
        described.write_to(exported)
        data, ports = serialize(exported), described.explain(input_ports(exported.graph))
        try:
            check = ExportCheck(model, helpers, data, ports, traced.axes).run(examples, inputs)
            break
        except WrongAlong as wrong:
            fixed[wrong.axis] = wrong.reason

    if check.fault == NOTHING_CHECKED:
        raise Error(f"the model was not saved: {check}.")
    if not check.passed:
        raise Error(
            f"the exported model differs from the torch model, so it was not saved: {check}. "
            f"Look for randomness or branches on tensor values in forward().{helpers.notes()}"
        )
    write_bytes(path, data)
    return ExportReport(
        [*map(str, helpers.same), *["torch.randperm"] * calls.has_shuffled],
        ports,
        check,
        {str(helper): reason for helper, reason in helpers.different.items()},
        {axis.name: reason for axis, reason in fixed.items()},
    )


def _make_portable(model: ir.Model) -> None:
    for node in model.graph:
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        module = (
            scopes[-2].removeprefix("model.model").removeprefix(".").removeprefix("network.")
            if len(scopes) > 1
            else ""
        )
        is_layer = node.op_type in (*WEIGHTED, *binary_conv.BODIES)
        node.name = module if module and is_layer else node.op_type.lower()
    Pipeline(model, PORTABLE).run(simplify_keeping_float64, fold_thresholds, fold_affine, simplify)

    # Metadata holds the exporting machine's source paths.
    common.ClearMetadataAndDocStringPass()(model)
    for value in ir.convenience.create_value_mapping(model.graph).values():
        value.metadata_props.clear()
    common.RemoveUnusedOpsetsPass()(model)
    model.functions.update(functions_for(model))
    model.ir_version = model_file.IR_VERSION
    model.producer_name, model.producer_version = "edge3d", edge3d.__version__
