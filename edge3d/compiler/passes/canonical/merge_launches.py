"""For a GPU, where starting a kernel takes longer than these kernels run on a few clouds.

    [DropStrays] -> [AlignHeading] -> Normalize -> Downsample     ->  SampleObject
    [DropStrays] -> [AlignHeading] -> VoxelizeBits -> PackedConv  ->  ConvolveObject
    PackedLinear -> [PackedLinear] -> PackedLinear[Float]         ->  PackedHead

Each gives the same result as its parts, and runs them one by one on large inputs.
"""

from typing import Any

import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.nodes import attribute, attributes, has_one_user, nodes, operand, producer
from edge3d.ops.schema import DOMAIN

_MOST_HEAD_LAYERS = 3


def merge_launches(edit: Editor) -> None:
    if edit.target.is_cpu or not edit.target.has_kernels:
        return
    for last in nodes(edit.model, "Downsample", domain=DOMAIN):
        _merge_preparation(edit, "SampleObject", "Normalize", last)
    for last in nodes(edit.model, "PackedConv", domain=DOMAIN):
        if attribute(last, "grid_width") and not attribute(last, "pool_shape"):
            _merge_preparation(edit, "ConvolveObject", "VoxelizeBits", last)

    merged: list[ir.Node] = []
    layers = nodes(edit.model, "PackedLinear", "PackedLinearFloat", domain=DOMAIN)
    for last in reversed([x for x in layers if attribute(x, "row_axes") == 1]):
        if last not in merged:
            merged += _merge_head(edit, last)


def _feeding(node: ir.Node, op_type: str) -> list[ir.Node]:
    """The node before, if it is of this type and nothing else reads it."""
    earlier = producer(operand(node), op_type, domain=DOMAIN)
    return [earlier] if earlier and has_one_user(operand(node)) else []


def _merge_preparation(edit: Editor, op_type: str, before: str, last: ir.Node) -> None:
    if not (stages := _feeding(last, before)):
        return
    for optional in ("AlignHeading", "DropStrays"):
        stages = _feeding(stages[0], optional) + stages
    stages.append(last)
    _merge(edit, op_type, stages, {k: v for x in stages for k, v in attributes(x).items()})


def _merge_head(edit: Editor, last: ir.Node) -> list[ir.Node]:
    stages = [last]
    while len(stages) < _MOST_HEAD_LAYERS and not attribute(stages[0], "flatten"):
        if not (earlier := _feeding(stages[0], "PackedLinear")):
            break
        stages = earlier + stages
    if len(stages) > 1:
        settings = {name: attribute(stages[0], name) for name in ("channels", "flatten")}
        settings["widths"] = [attribute(x, "out_channels") for x in stages]
        settings["gives_values"] = int(last.op_type == "PackedLinearFloat")
        _merge(edit, "PackedHead", stages, settings)
    return stages


def _merge(edit: Editor, op_type: str, stages: list[ir.Node], settings: dict[str, Any]) -> None:
    name = " + ".join(x.name or x.op_type for x in stages)
    constants = [value for x in stages for value in x.inputs[1:]]
    (merged,) = edit.kernel(op_type, operand(stages[0]), *constants, name=name, **settings)
    merged.shape = stages[-1].outputs[0].shape
    replace(stages[-1].outputs[0], merged)
    edit.changed(stages[-1], f"is one launch with the {len(stages) - 1} kernels before it")
