"""From a portable model to the graph that a back end builds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
import onnx_ir as ir

from edge3d.compiler.model_file import upgraded
from edge3d.compiler.passes.binary.find_binary_layers import find_binary_layers
from edge3d.compiler.passes.binary.float_twin import float_twin
from edge3d.compiler.passes.binary.fold_scales import fold_scales
from edge3d.compiler.passes.binary.fold_thresholds import fold_thresholds
from edge3d.compiler.passes.binary.fuse_blocks import fuse_blocks
from edge3d.compiler.passes.binary.pack_layers import pack_layers, why_not_packed
from edge3d.compiler.passes.binary.simulate_layers import simulate_layers
from edge3d.compiler.passes.canonical.drop_plain_views import drop_plain_views
from edge3d.compiler.passes.canonical.drop_training_forms import drop_training_forms
from edge3d.compiler.passes.canonical.fold_affine import fold_affine
from edge3d.compiler.passes.canonical.fuse_row_arithmetic import fuse_row_arithmetic
from edge3d.compiler.passes.canonical.item_kernels import item_kernels
from edge3d.compiler.passes.canonical.merge_launches import merge_launches
from edge3d.compiler.passes.canonical.pool_before_affine import pool_before_affine
from edge3d.compiler.passes.canonical.share_constants import share_constants
from edge3d.compiler.passes.canonical.simplify import simplify
from edge3d.compiler.passes.canonical.sink_transposes import sink_transposes
from edge3d.compiler.passes.canonical.vectorise_maxima import vectorise_maxima
from edge3d.compiler.passes.points.apply_before_spreading import apply_before_spreading
from edge3d.compiler.passes.points.apply_per_point import apply_per_point
from edge3d.compiler.passes.points.channels_last import channels_last
from edge3d.compiler.passes.points.find_gathers import find_gathers
from edge3d.compiler.passes.points.find_knn import find_knn
from edge3d.compiler.passes.points.fuse_attention import fuse_attention
from edge3d.compiler.passes.points.fuse_blends import fuse_blends
from edge3d.compiler.passes.points.fuse_edge_conv import fuse_edge_conv
from edge3d.compiler.passes.points.gather_whole_rows import gather_whole_rows
from edge3d.compiler.passes.points.hoist_edge_affine import hoist_edge_affine
from edge3d.compiler.passes.points.plain_point_layers import plain_point_layers
from edge3d.compiler.passes.points.slice_second_fps import slice_second_fps
from edge3d.compiler.passes.precision.half_precision import half_precision
from edge3d.compiler.passes.precision.int8.quantize import Quantizer
from edge3d.compiler.pipeline import PassReport, Pipeline
from edge3d.compiler.target import Precision, Target
from edge3d.errors import Error
from edge3d.graph.binary_layers import BinaryLayer
from edge3d.graph.exactness import is_exact
from edge3d.graph.float_layers import FloatLayer
from edge3d.graph.ports import input_ports
from edge3d.manifest import Port


@dataclass(frozen=True)
class Layer:
    name: str
    weight_shape: list[int]
    is_packed: bool
    reason: str
    is_int8: bool = False

    @property
    def precision(self) -> str:
        return "1-bit" if self.is_packed else "int8" if self.is_int8 else "float"


@dataclass(frozen=True)
class Lowered:
    model: ir.Model
    target: Target
    inputs: list[Port]
    layers: list[Layer]
    is_exact: bool
    passes: list[PassReport]
    int8_error: float  # The limit, or zero.


def lower(
    source: onnx.ModelProto,
    target: Target,
    *,
    layouts: Mapping[str, str] | None = None,
    quantizer: Quantizer | None = None,
    debug_folder: Path | None = None,
) -> Lowered:
    pipeline = Pipeline(upgraded(source), target, debug_folder)
    canonicalize(pipeline, find_binary=Precision.INT1 in target.precision)
    lowered = _specialize(pipeline, layouts, quantizer)
    if Precision.INT1 in target.precision and not any(x.is_packed for x in lowered.layers):
        reasons = [f"{x.name}: {x.reason}. " for x in lowered.layers if x.reason != _REAL]
        raise Error(
            f"--int1 found no binary layer to pack. {''.join(reasons[:3])}It never binarises "
            "trained float weights, which would ruin their accuracy. Train a binary network (a "
            "`*-binary-*` recipe, or edge3d.nn.binarize on your own), or build without --int1."
        )
    if quantizer and not any(x.is_int8 for x in lowered.layers):
        reasons = [f"{x.name}: {x.reason}. " for x in lowered.layers if not x.is_packed]
        raise Error(
            f"--int8 found no layer to run in 8 bits. {''.join(reasons[:3])}Build without it, or "
            "allow more with --int8-error and then check the accuracy with `edge3d eval`."
        )
    return lowered


def lower_baseline(source: onnx.ModelProto, target: Target) -> Lowered:
    """The float network that a binary model is timed against."""
    pipeline = Pipeline(upgraded(source), target)
    canonicalize(pipeline, find_binary=True)
    pipeline.run(float_twin, fold_affine)
    return _specialize(pipeline)


def lower_as_written(source: onnx.ModelProto, target: Target) -> Lowered:
    """What the model's owner would otherwise run: its layers as they stand, in float.

    Only edge3d's own operators get kernels, as their originals had. A binary model becomes its
    float twin.
    """
    lowered = lower_baseline(source, target)
    if any(x.name == float_twin.__name__ and x.remarks for x in lowered.passes):
        return lowered
    pipeline = Pipeline(upgraded(source), target)
    pipeline.run(simplify, half_precision)
    return replace(lowered, model=pipeline.model, passes=pipeline.reports)


def canonicalize(pipeline: Pipeline, *, find_binary: bool) -> None:
    """To the form that edge3d's own exporter writes, whichever tool the model came from."""
    pipeline.run(simplify, drop_plain_views, find_knn, find_gathers, gather_whole_rows)
    pipeline.run(drop_training_forms, plain_point_layers)
    if find_binary:  # Before any weights are scaled, which would add rounding to a threshold.
        pipeline.run(sink_transposes, find_binary_layers)
    pipeline.run(
        fold_thresholds,
        fold_affine,
        apply_per_point,
        sink_transposes,
        channels_last,
        simplify,
        slice_second_fps,
    )


def _specialize(
    pipeline: Pipeline, layouts: Mapping[str, str] | None = None, quantizer: Quantizer | None = None
) -> Lowered:
    """Each of these passes asks the target whether it applies."""
    model = pipeline.model
    inputs = input_ports(model.graph, layouts)
    layers, exact = list_layers(pipeline), is_exact(model)
    pipeline.run(
        hoist_edge_affine,
        fold_affine,
        fuse_attention,
        apply_before_spreading,
        fuse_blends,
        fuse_edge_conv,
        pack_layers,
        fuse_blocks,
        fold_scales,
        simulate_layers,
    )
    if quantizer:
        pipeline.run(quantizer.quantize)
        layers = _with_int8(layers, pipeline.reports[-1])
    pipeline.run(
        pool_before_affine,
        half_precision,
        vectorise_maxima,
        fuse_row_arithmetic,
        merge_launches,
        item_kernels,
        share_constants,
    )
    exact, limit = exact and not quantizer, quantizer.limit if quantizer else 0.0
    return Lowered(model, pipeline.target, inputs, layers, exact, pipeline.reports, limit)


_NOT_ASKED = "--int1 was not given"
_NO_FLAG = "neither --int1 nor --int8 was given"
_REAL = "its weights are real numbers"


def list_layers(pipeline: Pipeline) -> list[Layer]:
    int1 = Precision.INT1 in pipeline.target.precision
    layers, why_float = [], pipeline.declined_by(find_binary_layers)
    for node in pipeline.model.graph:
        name = node.name or ""
        if binary := BinaryLayer.making(node.outputs[0]):
            obstacle = why_not_packed(binary) if int1 else _NOT_ASKED
            reason = obstacle or "its inputs and weights are signs"
            layers.append(Layer(name, binary.weight_shape, not obstacle, reason))
        elif real := FloatLayer.of(node):
            reason = why_float.get(name, _REAL if int1 else _NO_FLAG)
            layers.append(Layer(name, list(real.weights.shape), False, reason))
    return layers


def _with_int8(layers: list[Layer], report: PassReport) -> list[Layer]:
    """A layer that was split, such as into coordinates and features, counts if any part does."""
    changed = {x.node for x in report.remarks if x.is_change}
    declined = {x.node: x.text for x in report.remarks if not x.is_change}

    def updated(layer: Layer) -> Layer:
        if layer.name not in changed:
            return replace(layer, reason=declined.get(layer.name, "it is part of a fused block"))
        rest = f", but for a part where {declined[layer.name]}" if layer.name in declined else ""
        return replace(layer, is_int8=True, reason=f"its error is small{rest}")

    return [layer if layer.is_packed else updated(layer) for layer in layers]
