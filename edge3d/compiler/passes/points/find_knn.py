"""Finds k-nearest-neighbour searches, working back from each TopK.

    TopK(steps(a * squared_distance + b))  ->  steps(a * kNN's squared distances + b), its indices

The polynomial under the steps is proved equal to that, exactly, however it is spelt: as a matrix
product, as `cdist` from either torch exporter, or as plain differences. The steps must be known to
keep the order. Where the sorted values go unused, b may differ between queries.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.probes import CANNOT_PROBE, Probe, probes_of
from edge3d.graph import monotone, polynomials
from edge3d.graph.exactness import HAD_NEAR_TIES
from edge3d.graph.nodes import (
    attribute,
    attributes,
    axes_of,
    constant_input,
    dims,
    is_op,
    is_used,
    nodes,
    operand,
    producer,
    rank,
    users,
    varying_values,
)
from edge3d.graph.polynomials import Evaluator, NotPolynomial, Sizes

_MAX_NODES = 40
_MAX_K = 1 << 16
_MAX_WIDTH = 2**12
_FEW_CLOUDS, _FEW_POINTS, _FEW_QUERIES = 2, 5, 3


@dataclass(frozen=True)
class _Cloud:
    value: ir.Value
    is_channel_first: bool

    def as_rows(self, edit: Editor) -> ir.Value:
        return edit.transpose(self.value, [0, 2, 1]) if self.is_channel_first else self.value


@dataclass(frozen=True)
class _Search:
    points: _Cloud
    queries: _Cloud
    width: int
    scale: float
    offset: float
    is_rooted: bool  # By a ReduceL2, before the steps.
    steps: list[monotone.Step]


def find_knn(edit: Editor) -> None:
    varying = varying_values(edit.graph)
    sorts = filter(_could_be_knn, nodes(edit.model, "TopK"))
    candidates = {sort: _sources(edit.graph, operand(sort), varying) for sort in sorts}
    pieces = [x for sources, piece in candidates.values() if sources for x in piece]
    probes = probes_of(edit.model, pieces) if pieces else []
    found = {sort: _search(sort, sources, probes) for sort, (sources, _) in candidates.items()}
    replacements: list[tuple[ir.Value, ir.Value]] = []
    for sort, search in found.items():
        if isinstance(search, str):
            edit.declined(sort, search)
            continue
        replacements += zip(sort.outputs, _rewritten(edit, sort, search), strict=True)
        edit.changed(sort, "is a search for the nearest neighbours")
        edit.model.meta[HAD_NEAR_TIES] = True
    for old, new in replacements:
        replace(old, new)


def _could_be_knn(sort: ir.Node) -> bool:
    x = operand(sort)
    is_last_axis = rank(x) == 3 and attribute(sort, "axis", -1) in (-1, 2)
    return is_last_axis and x.dtype == ir.DataType.FLOAT and 0 < _wanted_count(sort) <= _MAX_K


def _wanted_count(sort: ir.Node) -> int:
    """The sort's k, or less where every user slices from the front. Zero if it is not fixed."""
    ends = [_slice_end(node) for output in sort.outputs for node in users(output)]
    k = constant_input(sort, 1)
    if ends and all(ends) and not any(x.is_graph_output() for x in sort.outputs):
        return max(ends) if k is None else min(max(ends), int(k.item()))
    return 0 if k is None else int(k.item())


def _slice_end(node: ir.Node) -> int:
    starts, ends = constant_input(node, 1), constant_input(node, 2)
    if not is_op(node, "Slice") or starts is None or ends is None or axes_of(node, 3) != [2]:
        return 0
    steps = constant_input(node, 4) if len(node.inputs) > 4 else np.ones(1)
    return (
        int(ends.item())
        if steps is not None and steps.item() > 0 and 0 <= starts.item() < ends.item()
        else 0
    )


def _sources(
    graph: ir.Graph, sorted_value: ir.Value, varying: set[ir.Value]
) -> tuple[list[list[ir.Value]], list[ir.Value]]:
    """Each pair, or single value, of rank 3 that alone feeds the sort, nearest first. Also every
    value on the way."""
    position = {node: index for index, node in enumerate(graph)}
    frontier, piece, has_sum = {sorted_value}, [sorted_value], False
    found = []
    for _ in range(_MAX_NODES):
        makers = [producer(x, *polynomials.OPERATORS, *monotone.OPERATORS) for x in frontier]
        if not any(makers):
            break
        node = max(filter(None, makers), key=position.__getitem__)
        frontier = frontier - set(node.outputs) | varying.intersection(node.inputs)
        piece += _with_fillings(node, varying)
        has_sum |= is_op(node, *polynomials.SUMS)
        are_clouds = all(rank(x) == 3 and x.dtype == ir.DataType.FLOAT for x in frontier)
        if has_sum and len(frontier) <= 2 and are_clouds:
            found.append(sorted(frontier, key=lambda x: x.name or ""))
    return found, piece


def _with_fillings(node: ir.Node, varying: set[ir.Value]) -> Iterator[ir.Value]:
    """Its inputs, and all the floats behind those that do not vary, such as `ones_like`."""
    for value in filter(None, node.inputs):
        maker = value.producer()
        if value in varying or value.dtype == ir.DataType.FLOAT:
            yield value
            if maker and value not in varying:
                yield from _with_fillings(maker, varying)


def _search(sort: ir.Node, sources: list[list[ir.Value]], probes: Sequence[Probe]) -> _Search | str:
    """The search that `sort` is, or why it cannot be shown to be one."""
    if not sources:
        return "its values do not come from two sets of points by arithmetic alone"
    if not probes:
        return CANNOT_PROBE

    def sizes(value: ir.Value) -> list[tuple[int, ...]]:
        if value not in probes[0].shapes:
            raise NotPolynomial("they depend on more than the points")
        return list(zip(*(probe.shapes[value] for probe in probes), strict=True))

    reasons = []
    for values in sources:
        clouds = [_Cloud(x, is_channel_first) for x in values for is_channel_first in (False, True)]
        for points, queries in itertools.product(clouds, clouds):
            is_one_cloud = len(values) == 1 and points == queries
            if is_one_cloud or {points.value, queries.value} == set(values) != {points.value}:
                try:
                    if search := _prove(sort, points, queries, sizes):
                        return search
                except NotPolynomial as obstacle:
                    reasons.append(str(obstacle))
    reason = reasons[0] if reasons else "their shape is not that of queries by points"
    return f"its values are not distances alone: {reason}"


def _prove(sort: ir.Node, points: _Cloud, queries: _Cloud, sizes: Sizes) -> _Search | None:
    """None if the shapes rule it out."""
    (batch, point_count, width), (query_batch, query_count, query_width) = (
        [sizes(x.value)[axis] for axis in ((0, 2, 1) if x.is_channel_first else (0, 1, 2))]
        for x in (points, queries)
    )
    fits = (query_batch, query_width) == (batch, width) and len(set(width)) == 1
    if (
        not fits
        or sizes(operand(sort)) != [batch, query_count, point_count]
        or width[0] > _MAX_WIDTH
    ):
        return None

    rng = np.random.default_rng(0)

    def draw(real_rows: tuple[int, ...], few_rows: int) -> np.ndarray:
        shape = (min(batch[0], _FEW_CLOUDS), min(real_rows[0], few_rows), width[0])
        return rng.integers(-(2**40), 2**40, shape).astype(object) * Fraction(1)

    p = draw(point_count, _FEW_POINTS)
    q = p if queries == points else draw(query_count, _FEW_QUERIES)
    given = {
        x.value: v.swapaxes(1, 2) if x.is_channel_first else v
        for x, v in ((points, p), (queries, q))
    }
    evaluate = Evaluator(given, sizes)
    core, steps = monotone.steps_before(operand(sort))
    root = producer(core, "ReduceL2")
    values = evaluate.sum_of_squares(root) if root else evaluate(core)
    for step in steps:
        values = evaluate.view(step.node, values) if step.is_view else values

    squared = ((q[:, :, None] - p[:, None]) ** 2).sum(3)
    if values.shape != squared.shape or squared.shape[2] < _FEW_POINTS:
        return None
    scale = (values[0, 0, 1] - values[0, 0, 0]) / (squared[0, 0, 1] - squared[0, 0, 0])
    offsets = values - scale * squared
    if not scale or np.any(offsets != offsets[:, :, :1]):
        raise NotPolynomial("they have another term, or weigh the axes unequally")
    offset = float(offsets[0, 0, 0])
    if np.any(offsets != offsets[0, 0, 0]):
        if root or is_used(sort.outputs[0]) or not all(step.is_affine for step in steps):
            raise NotPolynomial("each query adds a term of its own")
        offset = 0.0
    is_rising = monotone.direction(steps, offset**0.5 if root else offset, scale > 0)
    if is_rising is None:
        raise NotPolynomial("a step after the distance, such as a clamp, may change their order")
    if is_rising == bool(attribute(sort, "largest", 1)):
        raise NotPolynomial("the farthest points come first")
    return _Search(points, queries, width[0], float(scale), offset, root is not None, steps)


def _rewritten(edit: Editor, sort: ir.Node, search: _Search) -> list[ir.Value]:
    """The sort's values and indices."""
    points, queries = search.points.as_rows(edit), search.queries.as_rows(edit)
    name = "NearestNeighbors" if search.width == 3 else "NearestFeatures"
    indices, values = edit.kernel(name, points, queries, name=sort.name, k=_wanted_count(sort))
    values = edit.affine(values, 2, np.array([search.scale]), np.array([search.offset]))
    values = edit.op("Sqrt", values) if search.is_rooted else values
    for step in search.steps:
        if not step.is_view:
            inputs = [values if i == step.position else x for i, x in enumerate(step.node.inputs)]
            output = [(values.dtype, dims(values))]
            (values,) = edit.node(step.node.op_type, inputs, output, **attributes(step.node))
    if constant_input(sort, 1) is not None:
        return [values, indices]
    # A k that follows the cloud's size may be less than the slices ask for.
    _read_sizes_from_clouds(edit, operand(sort), points, queries)
    count, shape = operand(sort, 1), [*dims(indices)[:2], None]
    return [edit.op("Slice", x, [0], count, [2], shape=shape) for x in (values, indices)]


def _read_sizes_from_clouds(
    edit: Editor, matrix: ir.Value, points: ir.Value, queries: ir.Value
) -> None:
    """A full sort takes its k from the matrix's shape, which would keep the matrix alive."""
    for shape in [node for node in users(matrix) if is_op(node, "Shape")]:
        sizes = [
            edit.op("Shape", x, shape=[end - start], dtype=ir.DataType.INT64, start=start, end=end)
            for x, start, end in ((queries, 0, 2), (points, 1, 2))
        ]
        whole = edit.op("Concat", *sizes, shape=[3], axis=0)
        bounds = [attribute(shape, "start", 0)], [attribute(shape, "end", 3)]
        replace(shape.outputs[0], edit.op("Slice", whole, *bounds, shape=dims(shape.outputs[0])))
