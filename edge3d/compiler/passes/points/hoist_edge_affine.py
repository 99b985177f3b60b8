"""Moves scaling and shifting from each edge to each point, where it folds into the layer before.

(P[j] + Q[i]) * scale + shift  ->  (P * scale)[j] + (Q * scale + shift)[i]
"""

import numpy as np

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.layers import edge_sums
from edge3d.graph.channelwise import affine_after
from edge3d.graph.edges import Edges
from edge3d.graph.nodes import nodes


def hoist_edge_affine(edit: Editor) -> None:
    for add in nodes(edit.model, "Add"):
        edges = Edges.making(add.outputs[0])
        if edges and (step := affine_after(add.outputs[0], 3)).output is not step.input:
            for_neighbours = edit.affine(edges.neighbour_terms, 2, step.scale, np.zeros(1))
            for_centres = edit.affine(edges.centre_terms, 2, step.scale, step.shift)
            replace(step.output, edge_sums(edit, Edges(for_neighbours, for_centres, edges.indices)))
            edit.changed(add, "moved its scale and shift from edges to points")
