"""Exports a torch model, and checks the file against it."""

import ast
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes import common
from torch import Tensor, nn

import edge3d
from edge3d.backends.base import Feeds
from edge3d.checking.cases import Case, made_up_cases, users_cases, users_files
from edge3d.checking.compare import FLOAT32, NOTHING_CHECKED, Comparison, Judge
from edge3d.checking.reference import Reference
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
from edge3d_export.adapt import PortableCalls, as_written, check_helpers, find_helpers, swapped
from edge3d_export.tracing import trace


@dataclass(frozen=True)
class ExportReport:
    swapped: list[str]  # The model's own functions that edge3d's operators replaced.
    inputs: list[Port]
    check: Comparison


def export(
    model: nn.Module,
    example_input: Tensor | np.ndarray | tuple[Tensor | np.ndarray, ...],
    path: StrPath,
    *,
    task: str | None = None,
    labels: Sequence[str] | None = None,
    training_splits: Sequence[str] = (),
    settings: Mapping[str, float] | None = None,
    inputs: StrPath | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> ExportReport:
    """Writes portable ONNX, once stock ONNX Runtime has run it to the model's own result.

    The batch axis is dynamic. So is the point count of a cloud, [B, N, 3] or [B, 3, N], where the
    model allows it. The usual helpers of PointNet++ and DGCNN code are swapped for edge3d's
    operators: see `edge3d_export.point_helpers`. FPS then always starts at the first point.

    Args:
        model: exported as in evaluation mode, and left unchanged.
        example_input: one tensor, or a tuple of them, with the batch first.
        task: "classify", "segment" or "detect". Without one, a model that gives a row of scores
            for each item is a classifier.
        labels: class names. They travel on into the engine, as do the next two.
        training_splits: the splits or folds that the model has seen, which `eval` will not score.
        settings: what the task needs to know, such as a sensor's height.
        inputs: a file or a folder of real data, to check on as well.
    """
    refuse_overwriting(path, users_files(inputs))
    given = example_input if isinstance(example_input, tuple | list) else (example_input,)
    examples = [_single_precision(torch.as_tensor(x).detach().cpu()) for x in given]
    helpers = find_helpers(model)
    if helpers:
        with explained("the model cannot run on the example input"):
            helpers = check_helpers(helpers, lambda: _run(model, examples, torch.float32))
    with (
        explained("torch cannot export this model", "Make it traceable by torch.export."),
        swapped(helpers),
    ):
        exported = trace(model, examples, input_names, output_names)
    _make_portable(exported)
    model_file.Description(
        model_file.task_for(task, output_ports(exported.graph)),
        None if labels is None else list(labels),
        list(training_splits),
        dict(settings or {}),
    ).write_to(exported)
    data = serialize(exported)

    with as_written(helpers):
        check = _check(model, exported, data, examples, inputs)
    if check.fault == NOTHING_CHECKED:
        raise Error(f"the model was not saved: {check}.")
    if not check.passed:
        raise Error(
            f"the exported model differs from the torch model, so it was not saved: {check}. "
            "Look for randomness, or for Python branches on tensor values, in its forward()."
        )
    write_bytes(path, data)
    return ExportReport(list(map(str, helpers)), input_ports(exported.graph), check)


def _single_precision(x: Tensor) -> Tensor:
    return x.float() if x.is_floating_point() else x


def _make_portable(model: ir.Model) -> None:
    for node in model.graph:
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        module = (
            scopes[-2].removeprefix("model").removeprefix(".").removeprefix("network.")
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


def _check(
    model: nn.Module,
    exported: ir.Model,
    data: bytes,
    examples: list[Tensor],
    inputs: StrPath | None,
) -> Comparison:
    """On the example, on the user's inputs and on made-up ones, and in a batch of another size."""
    ports = input_ports(exported.graph)
    reference = Reference(onnx.load_model_from_string(data), nudges_inputs=True)

    def expected(feeds: Feeds) -> list[np.ndarray]:
        inputs = [torch.from_numpy(x) for x in feeds.values()]
        try:
            return _run(model, inputs, torch.float64)
        except RuntimeError:  # Some models make float32 tensors as they go.
            return _run(model, inputs, torch.float32)

    given = {port.name: x.numpy() for port, x in zip(ports, examples, strict=True)}

    def shapes_at(batch: int) -> dict[str, list[int]]:
        return {x.name: [*x.usual_shape(batch)[:1], *given[x.name].shape[1:]] for x in ports}

    cases = [*users_cases(ports, inputs), *made_up_cases(ports, shapes_at(1))]
    cases += made_up_cases(ports, shapes_at(3))[:1]
    if all(port.accepts(given[port.name].shape) for port in ports):
        cases.append(Case("the example", lambda _: given, is_users=True))
    judge = Judge(expected, reference, FLOAT32)
    with explained("cannot check the exported model"):
        judge.try_cases(reference, cases)
    return judge.verdict()


@torch.no_grad()
def _run(model: nn.Module, inputs: list[Tensor], dtype: torch.dtype) -> list[np.ndarray]:
    twin = copy.deepcopy(model).cpu().to(dtype).eval()
    with PortableCalls():
        outputs = twin(*(x.to(dtype) if x.is_floating_point() else x for x in inputs))
    return [x.numpy() for x in torch.utils._pytree.tree_leaves(outputs) if x is not None]
