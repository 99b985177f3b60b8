"""Finds k-nearest-neighbour searches, working back from each TopK.

The values that are sorted must come from two sets of points by arithmetic alone, and on random
points they must order neighbours as distance does. That takes in negated matrix products, cdist
from either torch exporter, plain differences, and a full sort that is then sliced.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.probes import Probe
from edge3d.graph.exactness import HAD_NEAR_TIES
from edge3d.graph.nodes import (
    attribute,
    axes_of,
    constant_input,
    dims,
    is_op,
    nodes,
    operand,
    rank,
    users,
    varying_values,
)
from edge3d.ops.schema import DOMAIN

_ARITHMETIC = (
    *("MatMul", "Mul", "Add", "Sub", "Neg", "Pow", "Sqrt", "Abs", "ReduceSum", "ReduceSumSquare"),
    *("ReduceL2", "Transpose", "Unsqueeze", "Squeeze", "Reshape", "Expand", "Concat", "Relu"),
)
_MAX_NODES = 40
_MAX_K = 1 << 16


@dataclass(frozen=True)
class _Cloud:
    value: ir.Value
    is_channel_first: bool

    def rows(self, array: np.ndarray) -> np.ndarray:
        return (array.swapaxes(1, 2) if self.is_channel_first else array).astype(np.float64)

    def emit(self, edit: Editor) -> ir.Value:
        return edit.transpose(self.value, [0, 2, 1]) if self.is_channel_first else self.value


@dataclass(frozen=True)
class _Search:
    points: _Cloud
    queries: _Cloud
    width: int
    is_rooted: bool
    # What the sorted values are, as a multiple of the (squared) distance. None if each query's
    # also hold a term of its own, which changes no order.
    factor: float | None


def find_knn(edit: Editor) -> None:
    sorts = [node for node in nodes(edit.model, "TopK") if _could_be_knn(node)]
    varying = varying_values(edit.graph)
    candidates = {node: [*_sources(edit.model, operand(node), varying)] for node in sorts}
    if not any(candidates.values()):
        return
    probe = Probe(edit.model)
    found = {
        node: next(filter(None, (_test(probe, node, x) for x in sources)), None)
        for node, sources in candidates.items()
    }
    for node, search in found.items():
        if search and (search.factor is not None or not _is_used(node.outputs[0])):
            _rewrite(edit, node, search)
            edit.model.meta[HAD_NEAR_TIES] = True


def _is_used(value: ir.Value) -> bool:
    return bool(users(value)) or value.is_graph_output()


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


def _is_arithmetic(node: ir.Node | None) -> bool:
    if node and is_op(node, "Clip", "Max"):  # Only as a guard against rounding below zero.
        floor = constant_input(node, 1)
        return (
            floor is not None
            and floor.size == 1
            and floor.item() <= 1e-10
            and not any(node.inputs[2:])
        )
    return is_op(node, *_ARITHMETIC)


def _sources(
    model: ir.Model, sorted_value: ir.Value, varying: set[ir.Value]
) -> Iterator[list[ir.Value]]:
    """Each pair, or single value, of rank 3 that alone feeds the sort, nearest first."""
    position = {node: index for index, node in enumerate(model.graph)}
    frontier, has_product = {sorted_value}, False
    for _ in range(_MAX_NODES):
        makers = [node for x in frontier if (node := x.producer()) and _is_arithmetic(node)]
        if not makers:
            return
        node = max(makers, key=position.__getitem__)
        frontier = frontier - set(node.outputs) | varying.intersection(node.inputs)
        has_product |= is_op(node, "MatMul", "ReduceSum", "ReduceSumSquare", "ReduceL2")
        if (
            has_product
            and len(frontier) <= 2
            and all(rank(x) == 3 and x.dtype == ir.DataType.FLOAT for x in frontier)
        ):
            yield sorted(frontier, key=lambda x: x.name or "")


def _test(probe: Probe, sort: ir.Node, sources: list[ir.Value]) -> _Search | None:
    given = {
        x: probe.rng.standard_normal(seen.shape, np.float32)
        for x, seen in zip(sources, probe.seen(sources), strict=True)
    }
    try:
        values = probe.run(operand(sort), given).astype(np.float64)
    except Exception:  # Not every piece of arithmetic can run on any numbers.
        return None
    sign = -1 if attribute(sort, "largest", 1) else 1
    clouds = [_Cloud(x, is_channel_first) for x in sources for is_channel_first in (False, True)]
    for points, queries in itertools.product(clouds, clouds):
        p, q = points.rows(given[points.value]), queries.rows(given[queries.value])
        if (len(q), q.shape[1], p.shape[1]) != values.shape or p.shape[::2] != q.shape[::2]:
            continue
        if p.shape[1] < _wanted_count(sort) or p.shape[1] < 8:
            continue
        squared = (
            (q * q).sum(2)[:, :, None] + (p * p).sum(2)[:, None] - 2 * q @ p.swapaxes(1, 2)
        ).clip(0)
        for is_rooted in (False, True):
            measured = values * np.abs(values) if is_rooted else values
            if (slope := sign * _slope(measured, squared)) > 0:
                is_whole = np.allclose(
                    measured, sign * slope * squared, rtol=0, atol=1e-4 * slope * squared.max()
                )
                factor = sign * round(slope ** (0.5 if is_rooted else 1), 5) if is_whole else None
                return _Search(points, queries, p.shape[2], is_rooted, factor)
    return None


def _slope(values: np.ndarray, squared: np.ndarray) -> float:
    """The a of values = a * squared + a term for each query, or zero if they are not so related."""
    y, x = (array - array.mean(2, keepdims=True) for array in (values, squared))
    slope = float((x * y).sum() / (x * x).sum())
    return slope if np.abs(y - slope * x).max() < 1e-4 * abs(slope) * squared.max() else 0.0


def _rewrite(edit: Editor, sort: ir.Node, search: _Search) -> None:
    k, queries = _wanted_count(sort), search.queries.emit(edit)
    shape = [*dims(queries)[:2], k]
    indices, distances = edit.node(
        "NearestNeighbors" if search.width == 3 else "NearestFeatures",
        [search.points.emit(edit), queries],
        [(ir.DataType.INT64, shape), (ir.DataType.FLOAT, shape)],
        domain=DOMAIN,
        name=sort.name,
        k=k,
    )
    replace(sort.outputs[1], indices)
    if search.factor is not None:
        distances = edit.op("Sqrt", distances) if search.is_rooted else distances
        replace(sort.outputs[0], edit.affine(distances, 2, np.array([search.factor]), np.zeros(1)))
