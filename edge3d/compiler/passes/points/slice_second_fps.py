"""Sampling FPS's own samples again takes them in the same order, so a gather by it is a slice.

gather(rows, fps(gather(points, fps(points, n)), m))  ->  rows[:, :m]     for m <= n
"""

import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.edges import gathered_rows
from edge3d.graph.nodes import attribute, dims, is_used, nodes, operand, producer
from edge3d.ops.schema import DOMAIN

_FPS = "FarthestPointSample"


def slice_second_fps(edit: Editor) -> None:
    again = [
        node
        for node in nodes(edit.model, _FPS, domain=DOMAIN)
        if _samples_in(operand(node)) >= attribute(node, "samples")
    ]
    taken = {node.outputs[1]: (operand(node), node) for node in again}
    for gather in nodes(edit.model, "GatherND"):
        if (
            (found := gathered_rows(gather.outputs[0]))
            and (fps := found[1].producer())
            and fps in again
        ):
            taken[gather.outputs[0]] = (found[0], fps)
    slices = {
        old: edit.op("Slice", rows, [0], [attribute(fps, "samples")], [1], shape=dims(old) or None)
        for old, (rows, fps) in taken.items()
        if is_used(old)
    }
    for old, new in slices.items():
        replace(old, new)
        edit.changed(taken[old][1], "samples FPS's own samples, so it became a slice")


def _samples_in(points: ir.Value) -> int:
    """How many, if `points` are an FPS's samples in their order. Otherwise zero."""
    found = gathered_rows(points)
    fps = producer(found[1] if found else points, _FPS, domain=DOMAIN)
    is_samples = fps and (found[0] is fps.inputs[0] if found else points is fps.outputs[1])
    return attribute(fps, "samples") if fps and is_samples else 0
