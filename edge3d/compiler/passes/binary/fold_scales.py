"""Moves the scaling and shifting after a packed layer's sums into its kernel."""

import numpy as np

from edge3d.compiler.editor import Editor, replace
from edge3d.graph.channelwise import affine_after
from edge3d.graph.nodes import attribute, nodes, rank
from edge3d.ops.binary_conv import in_blocks
from edge3d.ops.schema import DOMAIN


def fold_scales(edit: Editor) -> None:
    """Needs the layers as `pack_layers` leaves them, with no scale or bias in their kernels."""
    for node in nodes(edit.model, "PackedConvFloat", "PackedLinearFloat", domain=DOMAIN):
        sums = node.outputs[0]
        step = affine_after(sums, 1 if node.op_type == "PackedConvFloat" else rank(sums) - 1)
        if step.output is sums:
            continue
        for index, values in enumerate((step.scale, step.shift), start=2):
            table = in_blocks(np.broadcast_to(values, attribute(node, "out_channels")))
            node.replace_input_with(index, edit.constant(table))
        replace(step.output, sums)
        edit.changed(node, "took in its scale and bias")
