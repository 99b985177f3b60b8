"""Replaces everything between a binary layer's sums and a sign with one exact comparison.

    sign(norm(pool(sums * alpha + bias)))  ->  sign(pool(sums) * direction - half_integer)

The threshold is worked out in float64. Whole numbers and halves are exact in float32, so no
runtime's rounding can flip a bit afterwards.
"""

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor
from edge3d.graph.binary_layers import binary_layers, largest_sum
from edge3d.graph.channelwise import sign_source
from edge3d.graph.exactness import HAD_NEAR_TIES
from edge3d.graph.nodes import dims, nodes, operand, rank
from edge3d.graph.sign_paths import find_sign_input, trace


def fold_thresholds(edit: Editor) -> None:
    folder = _Folder(edit)
    for layer in binary_layers(edit.model):
        if not layer.takes_zeros:
            folder.fold(layer.node, [layer.axis])
    for where in nodes(edit.model, "Where"):
        if (source := sign_source(where.outputs[0])) is not None and rank(source) > 1:
            test = operand(where).producer()
            assert test is not None
            folder.fold(test, [1, rank(source) - 1])


class _Folder:
    def __init__(self, edit: Editor) -> None:
        self._edit = edit
        self._margins: dict[ir.Value, ir.Value] = {}

    def fold(self, sign: ir.Node, possible_axes: list[int]) -> None:
        for axis in possible_axes:
            found = find_sign_input(operand(sign), axis, may_flatten=True)
            if margin := self._margins.get(found.preactivation) or self._margin(
                found.preactivation, found.axis
            ):
                self._margins[found.preactivation] = margin
                for node in found.layout:
                    margin = self._edit.repeat(node, margin)
                sign.replace_input_with(0, margin)
                self._edit.changed(sign, "takes its sign from integer thresholds")
                return

    def _margin(self, preactivation: ir.Value, axis: int) -> ir.Value | None:
        """A value with the sign of `preactivation`, at least a half away from zero."""
        path = trace(preactivation, axis, unshared=False)
        largest = largest_sum(path.source)
        if largest is None or not isinstance(dims(preactivation)[axis], int):
            return None
        found = path.integer_thresholds(largest)
        if path.nearly_ties(found, largest):
            self._edit.model.meta[HAD_NEAR_TIES] = True
        value = self._edit.affine(path.source, path.source_axis, found.directions, np.zeros(1))
        if path.pool:
            value = self._edit.repeat(path.pool, value)
        signs = np.where(found.flips, -1.0, 1.0)
        return self._edit.affine(value, axis, signs, signs * (0.5 - found.levels))
