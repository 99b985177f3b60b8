"""Fuses an interpolation, so that its [queries, k, channels] tensors are never written to memory.

gather -> * weights -> sum over k  ->  BlendRows
"""

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.blends import Blend
from edge3d.graph.nodes import dims, nodes


def fuse_blends(edit: Editor) -> None:
    for total in nodes(edit.model, "ReduceSum") if edit.target.has_kernels else ():
        if blend := Blend.making(total.outputs[0]):
            weights = edit.op("Squeeze", blend.weights, [3], shape=dims(blend.indices))
            (rows,) = edit.kernel("BlendRows", blend.features, blend.indices, weights, name="blend")
            replace(total.outputs[0], rows)
            edit.changed(total, "fused with its gather and its weights")
