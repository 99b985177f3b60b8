"""Rewrites each gather of neighbours' features, however it is spelt, as one batched GatherND.

A candidate only moves the entries of one float tensor, and only adds offsets to one search's
indices. Such a piece does the same to any values, so one run on distinct values and random indices
shows what it does at one size. Its shapes and offsets must be polynomials in the sizes, so that
runs at random sizes show it for all.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge3d.backends.onnxruntime.cpu import RUN_FAILURES
from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.layers import gather_rows
from edge3d.compiler.probes import CANNOT_PROBE, Probe, probes_of
from edge3d.graph.edges import gathered_rows
from edge3d.graph.nodes import (
    dims,
    has_one_user,
    is_op,
    nodes,
    operand,
    producer,
    rank,
    schema_of,
    users,
    varying_values,
)
from edge3d.graph.sizes import is_integer_cast, is_polynomial_in_sizes, is_regular

_VIEWS = ("Reshape", "Flatten", "Transpose", "Unsqueeze", "Squeeze", "Expand")
_ON_INDICES = (*_VIEWS, "Add", "Concat", "Cast", "Tile")


@dataclass(frozen=True)
class _Candidate:
    gather: ir.Node
    features: ir.Value  # [B, N, C] or [B, C, N]
    indices: ir.Value  # [B, Q, k]
    results: list[ir.Value]  # The gather's output, and views of it.
    is_regular: bool


@dataclass(frozen=True)
class _Match:
    is_channel_first: bool
    result: ir.Value
    order: list[int]  # From [B, Q, k, C] to the result's axes.


def find_gathers(edit: Editor) -> None:
    varying = varying_values(edit.graph)
    gathers = nodes(edit.model, "Gather", "GatherND", "GatherElements")
    candidates = [found for node in gathers if (found := _candidate(node, varying))]
    shaped = [x for found in candidates for x in (found.features, found.indices)]
    probes = probes_of(edit.model, shaped) if shaped else []
    replaced: dict[ir.Value, ir.Value] = {}
    for found, match in [(found, _match(found, probes)) for found in candidates]:
        if isinstance(match, str):
            edit.declined(found.gather, match)
            continue
        rows = replaced.get(found.features, found.features)
        rows = edit.transpose(rows, [0, 2, 1]) if match.is_channel_first else rows
        replaced[match.result] = edit.transpose(gather_rows(edit, rows, found.indices), match.order)
        replace(match.result, replaced[match.result])
        edit.changed(found.gather, "gathers each query's neighbours")


def _candidate(gather: ir.Node, varying: set[ir.Value]) -> _Candidate | None:
    features, indices, result = operand(gather), operand(gather, 1), gather.outputs[0]
    if gathered_rows(result) or result.dtype != ir.DataType.FLOAT:
        return None
    regular = True
    while node := producer(indices, *_ON_INDICES):
        inputs = varying.intersection(node.inputs)
        if len(inputs) != 1 or (is_op(node, "Cast") and not is_integer_cast(node)):
            return None
        (indices,) = inputs
        offsets = [x for x in node.inputs if x is not indices]
        is_offset = is_op(node, "Add", "Concat")
        regular &= all(map(is_polynomial_in_sizes, offsets)) if is_offset else is_regular(node)
    while rank(features) != 3 and (view := producer(features, *_VIEWS)):
        regular &= is_regular(view)
        features = operand(view)
    results = [result]
    while has_one_user(result) and is_op(
        view := users(result)[0], "Reshape", "Flatten", "Transpose"
    ):
        if view is None or view.inputs[0] is not result or not is_regular(view):
            break
        results.append(result := view.outputs[0])
    if rank(features) != 3 or rank(indices) != 3 or not _are_neighbours(indices):
        return None
    return _Candidate(gather, features, indices, results, regular)


def _are_neighbours(indices: ir.Value) -> bool:
    while cut := producer(indices, "Slice"):
        indices = operand(cut)
    schema = schema_of(indices.producer())
    return schema is not None and schema.gives_neighbours and indices.index() == 0


def _match(found: _Candidate, probes: Sequence[Probe]) -> _Match | str:
    """How the candidate gathers neighbours, or why it cannot be shown to."""
    if not found.is_regular:
        return "its shapes or offsets may follow another rule at other sizes"
    if not probes:
        return CANNOT_PROBE
    for result in [x for x in reversed(found.results) if rank(x) == 4]:
        for is_channel_first in (False, True):
            if isinstance(dims(found.features)[2 - is_channel_first], int):
                first, *others = (
                    _order(probe, found, result, is_channel_first) for probe in probes
                )
                if first and all(order == first for order in others):
                    return _Match(is_channel_first, result, first)
    return "it does not take each query's neighbours from its own cloud"


def _order(
    probe: Probe, found: _Candidate, result: ir.Value, is_channel_first: bool
) -> list[int] | None:
    """How the axes of the gathered rows must be turned to give `result`, if they can be."""
    features = probe.rng.standard_normal(probe.shapes[found.features], np.float32)
    rows = features.swapaxes(1, 2) if is_channel_first else features
    indices = probe.rng.integers(rows.shape[1], size=probe.shapes[found.indices])
    if len(rows) != len(indices):
        return None
    try:
        actual = probe.run(result, {found.features: features, found.indices: indices})
    except RUN_FAILURES:  # The rows lie along the other axis.
        return None
    expected = rows[np.arange(len(rows))[:, None, None], indices]
    orders = ([0, *order] for order in itertools.permutations((1, 2, 3)))
    return next((x for x in orders if np.array_equal(actual, expected.transpose(x))), None)
