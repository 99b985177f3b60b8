"""From a portable model to the graph that a back end builds. It is the same for all of them."""

from dataclasses import dataclass

import onnx
import onnx_ir as ir

from edge3d.errors import Error
from edge3d.model_file import upgraded
from edge3d.ops.dispatch import DOMAIN
from edge3d.passes.apply_per_point import apply_per_point
from edge3d.passes.binary_layers import BinaryLayer, binary_layers, largest_sum
from edge3d.passes.channelwise import sign_source
from edge3d.passes.drop_training_forms import drop_training_forms
from edge3d.passes.find_binary_layers import find_binary_layers
from edge3d.passes.find_gathers import find_gathers
from edge3d.passes.find_knn import REPLACED_SEARCH, find_knn
from edge3d.passes.float_layers import FloatLayer
from edge3d.passes.float_twin import float_twin
from edge3d.passes.fold_affine import fold_affine
from edge3d.passes.fold_thresholds import fold_thresholds
from edge3d.passes.fuse_edge_conv import fuse_edge_conv
from edge3d.passes.graph import nodes, operand, producer, rank
from edge3d.passes.half_precision import half_precision
from edge3d.passes.hoist_edge_affine import hoist_edge_affine
from edge3d.passes.pack_layers import pack_layers, why_not_packed
from edge3d.passes.pool_before_affine import pool_before_affine
from edge3d.passes.sign_paths import find_tip, trace
from edge3d.passes.simplify import simplify
from edge3d.passes.simulate_layers import simulate_layers
from edge3d.passes.sink_transposes import sink_transposes
from edge3d.passes.slice_second_fps import slice_second_fps


@dataclass(frozen=True)
class Layer:
    name: str
    weight_shape: list[int]
    is_packed: bool
    reason: str


@dataclass(frozen=True)
class Lowered:
    model: ir.Model
    layers: list[Layer]
    is_exact: bool


def lower(source: onnx.ModelProto, *, int1: bool = False, fp16: bool = False) -> Lowered:
    model = prepared(source, find_binary=int1)
    layers = list_layers(model, int1)
    if int1 and not any(layer.is_packed for layer in layers):
        reasons = [f"{layer.name}: {layer.reason}. " for layer in layers if layer.reason != _REAL]
        raise Error(
            f"--int1 found no binary layer to pack. {''.join(reasons[:3])}It never binarises "
            "trained float weights, which would ruin their accuracy. Train a binary network (a "
            "`*-binary-*` recipe, or edge3d.nn.binarize on your own), or build without --int1."
        )
    exact = is_exact(model)
    _finish(model, int1, fp16)
    return Lowered(model, layers, exact)


def lower_baseline(source: onnx.ModelProto, *, fp16: bool = False, fuse: bool = True) -> Lowered:
    """The float network that a binary model is timed against.

    Without `fuse` it holds only operators that have a function body.
    """
    model = prepared(source, find_binary=True)
    float_twin(model)
    layers = list_layers(model, int1=False)
    _finish(model, int1=False, fp16=fp16, fuse=fuse)
    return Lowered(model, layers, is_exact=True)


def prepared(source: onnx.ModelProto, *, find_binary: bool) -> ir.Model:
    """The model in the form that edge3d's own exporter writes, whichever tool it came from."""
    model = upgraded(source)
    simplify(model)
    find_knn(model)
    find_gathers(model)
    drop_training_forms(model)
    if find_binary:
        # Before any weights are scaled, which would add rounding to a threshold.
        sink_transposes(model)
        model.meta[_WHY_FLOAT] = find_binary_layers(model)
    model.meta[_NEAR_TIE] = fold_thresholds(model)
    fold_affine(model)
    apply_per_point(model)
    sink_transposes(model)
    simplify(model)
    slice_second_fps(model)
    return model


def _finish(model: ir.Model, int1: bool, fp16: bool, fuse: bool = True) -> None:
    hoist_edge_affine(model)
    fold_affine(model)
    if fuse:
        fuse_edge_conv(model)
    if int1:
        pack_layers(model)
    simulate_layers(model)
    pool_before_affine(model)
    if fp16:
        half_precision(model)


_WHY_FLOAT = "edge3d.why_float"
_NEAR_TIE = "edge3d.near_tie"
_NOT_ASKED = "--int1 was not given"
_REAL = "its weights are real numbers"


def list_layers(model: ir.Model, int1: bool) -> list[Layer]:
    layers, default = [], _REAL if int1 else _NOT_ASKED
    for node in model.graph:
        if binary := BinaryLayer.making(node.outputs[0]):
            obstacle = why_not_packed(binary) if int1 else _NOT_ASKED
            reason = obstacle or "its inputs and weights are signs"
            layers.append(Layer(node.name or "", binary.weight_shape, not obstacle, reason))
        elif real := FloatLayer.of(node):
            layers.append(
                Layer(
                    node.name or "",
                    list(real.weights.shape),
                    False,
                    model.meta.get(_WHY_FLOAT, {}).get(node.name) or default,
                )
            )
    return layers


def is_exact(model: ir.Model) -> bool:
    """Whether rounding can change no sign and no choice of neighbours."""
    if model.meta.get(_NEAR_TIE):
        return False
    searches = nodes(model, "NearestFeatures", "NearestNeighbors", "BallQuery", domain=DOMAIN)
    if model.meta.get(REPLACED_SEARCH) or any(_searches_learnt_values(node) for node in searches):
        return False
    inputs = [(layer.input, layer.axis) for layer in binary_layers(model)]
    for where in nodes(model, "Where"):
        if (x := sign_source(where.outputs[0])) is not None and rank(x) > 1:
            inputs.append((x, 1))
    for value, axis in inputs:
        found = find_tip(value, axis, may_flatten=True)
        source = trace(found.tip, found.axis, private=False).source
        is_grid = producer(source, "Voxelize", domain=DOMAIN)
        if not (source.is_graph_input() or is_grid or largest_sum(source)):
            return False
    return True


def _searches_learnt_values(search: ir.Node) -> bool:
    value = operand(search)
    while view := producer(value, "Transpose", "Slice", "GatherND"):
        value = operand(view)
    maker = value.producer()
    return search.op_type == "NearestFeatures" or (maker is not None and maker.domain != DOMAIN)
