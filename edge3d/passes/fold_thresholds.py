"""Replaces everything between a binary layer's sums and a sign with one exact comparison.

    sign(norm(pool(sums * alpha + bias)))  ->  sign(pool(sums) * direction - half_integer)

The threshold is worked out in float64. Whole numbers and halves are exact in float32, so no
runtime's rounding can flip a bit afterwards.
"""

import numpy as np
import onnx_ir as ir

from edge3d.passes.binary_layers import binary_layers, largest_sum
from edge3d.passes.channelwise import sign_source
from edge3d.passes.graph import Emitter, dims, nodes, operand, rank, tidy
from edge3d.passes.sign_paths import find_tip, trace


def fold_thresholds(model: ir.Model) -> bool:
    """Says whether, before this, rounding could have decided one of these signs."""
    folder = _Folder(Emitter(model))
    for layer in binary_layers(model):
        folder.fold(layer.node, [layer.axis])
    for where in nodes(model, "Where"):
        if (source := sign_source(where.outputs[0])) is not None and rank(source) > 1:
            test = operand(where).producer()
            assert test is not None
            folder.fold(test, [1, rank(source) - 1])
    tidy(model)
    return folder.found_near_tie


class _Folder:
    def __init__(self, emit: Emitter) -> None:
        self._emit = emit
        self._margins: dict[ir.Value, ir.Value] = {}
        self.found_near_tie = False

    def fold(self, sign: ir.Node, possible_axes: list[int]) -> None:
        for axis in possible_axes:
            found = find_tip(operand(sign), axis, may_flatten=True)
            if margin := self._margins.get(found.tip) or self._margin(found.tip, found.axis):
                self._margins[found.tip] = margin
                for node in found.layout:
                    margin = self._emit.repeat(node, margin)
                sign.replace_input_with(0, margin)
                return

    def _margin(self, tip: ir.Value, axis: int) -> ir.Value | None:
        """A value with the sign of `tip`, at least a half away from zero."""
        path = trace(tip, axis, private=False)
        largest = largest_sum(path.source)
        if largest is None or not isinstance(dims(tip)[axis], int):
            return None
        found = path.integer_thresholds(largest)
        self.found_near_tie |= path.nearly_ties(found, largest)
        value = self._emit.affine(path.source, path.source_axis, found.directions, np.zeros(1))
        if path.pool:
            value = self._emit.repeat(path.pool, value)
        signs = np.where(found.flips, -1.0, 1.0)
        return self._emit.affine(value, axis, signs, signs * (0.5 - found.levels))
