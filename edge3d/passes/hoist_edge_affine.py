"""Moves scaling and shifting from each edge to each point, where it folds into the layer before.

(P[j] + Q[i]) * scale + shift  ->  (P * scale)[j] + (Q * scale + shift)[i]
"""

import numpy as np
import onnx_ir as ir

from edge3d.passes.channelwise import affine_after
from edge3d.passes.edges import Edges
from edge3d.passes.graph import Emitter, nodes, replace, tidy


def hoist_edge_affine(model: ir.Model) -> None:
    emit = Emitter(model)
    for add in nodes(model, "Add"):
        edges = Edges.making(add.outputs[0])
        if edges and (step := affine_after(add.outputs[0], 3)).output is not step.input:
            for_neighbours = emit.affine(edges.neighbour_terms, 2, step.scale, np.zeros(1))
            for_centres = emit.affine(edges.centre_terms, 2, step.scale, step.shift)
            replace(step.output, Edges(for_neighbours, for_centres, edges.indices).emit(emit))
    tidy(model)
