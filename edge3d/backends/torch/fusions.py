"""Several steps as one torch call. On a GPU each call is a launch, which takes longer than most
steps run. TensorRT and ONNX Runtime do the like themselves."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor

from edge3d.backends.torch.step import Step
from edge3d.graph.nodes import (
    attribute,
    attributes,
    axes_of,
    has_one_user,
    is_op,
    operand,
    producer,
)
from edge3d.ops.schema import DOMAIN

# Multiply-adds for each value that a layer reads or writes. Below this, casting to float16 and back
# takes longer than multiplying in float32.
_LEAST_WORK_FOR_HALF = 64

Samples = Mapping[ir.Value, Tensor]


def fused(steps: list[Step], samples: Samples) -> list[Step]:
    """`samples` are the values of one run, for their shapes and types."""
    makers = {value: step for step in steps for value in step.outputs}
    for step in steps:
        for fuse in (
            _linear_layer,
            _finite_or_constant,
            _gather_of_kernel_indices,
            _gather_of_rows,
        ):
            if merged := fuse(step, makers, samples):
                makers[merged.outputs[0]] = merged

    # A merged step takes the place of its last part, and the others are then of no use.
    kept: list[Step] = []
    needed = {value for value in makers if value.is_graph_output()}
    for step in [makers[step.outputs[0]] for step in reversed(steps)]:
        if needed.intersection(step.outputs):
            kept.append(step)
            needed.update(x for x in step.arguments if isinstance(x, ir.Value))
    return kept[::-1]


class _Walk:
    """Follows a value through the steps that alone use it."""

    def __init__(self, first: Step, makers: Mapping[ir.Value, Step]) -> None:
        self.value, self._makers = first.outputs[0], makers

    def take(self, op_type: str, suits: Callable[[Step], Any] = lambda _: True) -> Step | None:
        if not has_one_user(self.value) or not is_op(node := self.value.consumers()[0], op_type):
            return None
        step = self._makers[node.outputs[0]]
        if step.arguments[0] is not self.value or not suits(step):
            return None
        self.value = step.outputs[0]
        return step


def _linear_layer(step: Step, makers: Mapping[ir.Value, Step], samples: Samples) -> Step | None:
    """A matrix product with its bias and ReLU, which may follow a maximum over its rows."""
    node = step.node
    if not is_op(node, "MatMul", "Gemm") or attribute(node, "transA"):
        return None
    x, weights, bias = (*step.arguments, None)[:3]
    if not isinstance(x, ir.Value) or not isinstance(weights, Tensor) or weights.ndim != 2:
        return None
    weights = weights.T if attribute(node, "transB") else weights
    channels, width = weights.shape

    def is_bias(term: object) -> bool:
        return isinstance(term, Tensor) and term.shape == (width,)

    def spares_channels(pool: Step) -> bool:
        axes = axes_of(pool.node)
        return bool(axes) and samples[step.outputs[0]].ndim - 1 not in (axes or [])

    is_scaled = (attribute(node, "alpha", 1.0), attribute(node, "beta", 1.0)) != (1, 1)
    if is_scaled or not weights.is_floating_point() or not (bias is None or is_bias(bias)):
        return None
    walk = _Walk(step, makers)
    pool = walk.take("ReduceMax", spares_channels)
    if bias is None and (add := walk.take("Add", lambda add: is_bias(add.arguments[1]))):
        bias = add.arguments[1]
    has_relu = bias is not None and bool(walk.take("Relu"))

    cast = producer(x, "Cast")
    is_light = channels * width < _LEAST_WORK_FOR_HALF * (channels + width)
    if (
        is_light
        and cast
        and (samples[operand(cast)].dtype, weights.dtype) == (torch.float, torch.half)
    ):
        in_half = walk.value
        walk.take("Slice", lambda cut: samples[cut.outputs[0]].shape == samples[in_half].shape)
        if walk.take("Cast", lambda back: samples[back.outputs[0]].dtype == torch.float):
            x, weights, bias = (
                operand(cast),
                weights.float(),
                None if bias is None else bias.float(),
            )
        else:
            walk.value = in_half

    def run(x: Tensor) -> Tensor:
        if bias is None:
            y = x @ weights
        else:
            product = torch._addmm_activation if has_relu else torch.addmm
            y = product(bias, x.reshape(-1, channels), weights).reshape(*x.shape[:-1], width)
        return pool.function(y, *pool.arguments[1:]) if pool else y

    return Step(node, run, [x], [walk.value])


def _finite_or_constant(step: Step, _: Mapping[ir.Value, Step], __: Samples) -> Step | None:
    """Where(IsNaN(x) | IsInf(x), constant, x)."""
    if not is_op(step.node, "Where") or not (either := producer(operand(step.node), "Or")):
        return None
    constant, x = step.arguments[1:]
    tests = producer(operand(either), "IsNaN"), producer(operand(either, 1), "IsInf")
    if not isinstance(constant, Tensor) or constant.ndim:
        return None
    for test in tests:
        if not test or operand(test) is not x or not all(attributes(test).values()):
            return None
    value = constant.item()
    return Step(step.node, lambda x: x.nan_to_num(value, value, value), [x], step.outputs)


def _gather_of_kernel_indices(step: Step, _: Mapping[ir.Value, Step], __: Samples) -> Step | None:
    """An index from one of edge3d's kernels never counts from the end."""
    if not is_op(step.node, "GatherElements"):
        return None
    indices = operand(step.node, 1)
    while view := producer(indices, "Expand", "Slice", "Squeeze", "Unsqueeze"):
        indices = operand(view)
    if not (source := indices.producer()) or source.domain != DOMAIN:
        return None
    axis = attribute(step.node, "axis", 0)
    return dataclasses.replace(step, function=lambda x, indices: x.gather(axis, indices))


def _gather_of_rows(step: Step, _: Mapping[ir.Value, Step], samples: Samples) -> Step | None:
    """The batch items' numbers are made once."""
    if not is_op(step.node, "GatherND") or attribute(step.node, "batch_dims") != 1:
        return None
    gathered = samples[step.outputs[0]]
    items = torch.arange(len(gathered), device=gathered.device)

    def run(x: Tensor, indices: Tensor) -> Tensor:
        return x[(items.reshape(-1, *[1] * (indices.ndim - 2)), *indices.unbind(-1))]

    return dataclasses.replace(step, function=run)
