"""Sampling FPS's own samples again takes them in the same order, so a gather by it is a slice.

gather(rows, fps(gather(points, fps(points, n)), m))  ->  rows[:, :m]     for m <= n
"""

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.edges import gathered_rows
from edge3d.graph.nodes import attribute, dims, is_used, nodes, operand, producer, users
from edge3d.ops.schema import DOMAIN

_FPS = ("FarthestPointSample", "StridedSample")


def slice_second_fps(edit: Editor) -> None:
    again = [
        node
        for node in nodes(edit.model, *_FPS, domain=DOMAIN)
        if (first := _sampler_of(operand(node)))
        and attribute(node, "samples", 0) <= attribute(first, "samples", 0)
    ]
    for fps in again:
        indices, sampled, _ = fps.outputs
        columns = [x.outputs[0] for x in users(indices) if x.op_type == "Unsqueeze"]
        gathers = [node.outputs[0] for column in columns for node in users(column)]
        taken = {x: found[0] for x in gathers if (found := gathered_rows(x))}
        count = _sample_count(edit, fps)
        for old, rows in [*taken.items(), (sampled, operand(fps))]:
            if is_used(old):
                replace(old, edit.op("Slice", rows, [0], count, [1], shape=dims(old) or None))
        replace(indices, _in_order(edit, fps, count))
        edit.changed(fps, "samples FPS's own samples, so it became a slice")


def _sampler_of(points: ir.Value) -> ir.Node | None:
    """The FPS whose samples `points` are, in their order. Copies may all be of the first."""
    found = gathered_rows(points)
    if not found:
        return producer(points, *_FPS, domain=DOMAIN) if points.index() == 1 else None
    rows, indices = found
    if repeat := producer(indices, "RepeatFirst", domain=DOMAIN):
        indices = operand(repeat)
    fps = producer(indices, *_FPS, domain=DOMAIN)
    return fps if fps and rows is operand(fps) else None


def _sample_count(edit: Editor, fps: ir.Node) -> ir.Value:
    if samples := attribute(fps, "samples"):
        return edit.constant([samples])
    count = edit.op("Shape", operand(fps), shape=[1], dtype=ir.DataType.INT64, start=1, end=2)
    return edit.op("Div", count, [attribute(fps, "stride")])


def _in_order(edit: Editor, fps: ir.Node, count: ir.Value) -> ir.Value:
    shape = dims(fps.outputs[0])
    if samples := attribute(fps, "samples"):
        numbers = edit.constant(np.arange(samples))
    else:
        end = edit.op("Squeeze", count, shape=[])
        numbers = edit.op("Range", edit.constant(np.array(0)), end, np.array(1), shape=shape[1:])
    batch = edit.op("Shape", operand(fps), shape=[1], dtype=ir.DataType.INT64, end=1)
    return edit.op(
        "Expand", numbers, edit.op("Concat", batch, count, shape=[2], axis=0), shape=shape
    )
