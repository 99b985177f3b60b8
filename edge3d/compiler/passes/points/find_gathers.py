"""Rewrites each gather of neighbours' features, however it is spelt, as one batched GatherND.

A candidate is made from one float tensor by moves alone, and from one search's indices by integer
arithmetic alone. It is then tried on random features and indices.
"""

import itertools

import numpy as np
import onnx_ir as ir

from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.layers import gather_rows
from edge3d.compiler.probes import Probe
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

_VIEWS = ("Reshape", "Flatten", "Transpose", "Unsqueeze", "Squeeze", "Expand")
_ON_INDICES = (*_VIEWS, "Add", "Concat", "Cast", "Tile")


def find_gathers(edit: Editor) -> None:
    varying = varying_values(edit.graph)
    candidates = []
    for node in nodes(edit.model, "Gather", "GatherND", "GatherElements"):
        indices = _search_result(operand(node, 1), varying)
        if (
            indices is not None
            and not gathered_rows(node.outputs[0])
            and node.outputs[0].dtype == ir.DataType.FLOAT
        ):
            candidates.append((node, indices))
    probe = Probe(edit.model) if candidates else None
    found = [(indices, _test(probe, node, indices)) for node, indices in candidates if probe]
    replaced: dict[ir.Value, ir.Value] = {}
    for indices, match in found:
        if match:
            features, is_channel_first, result, order = match
            rows = replaced.get(features, features)
            rows = edit.transpose(rows, [0, 2, 1]) if is_channel_first else rows
            replace(
                result,
                replaced.setdefault(
                    result, edit.transpose(gather_rows(edit, rows, indices), order)
                ),
            )


def _search_result(value: ir.Value, varying: set[ir.Value]) -> ir.Value | None:
    """The indices [B, Q, k] that `value` is worked out from."""
    while node := producer(value, *_ON_INDICES):
        inputs = varying.intersection(node.inputs)
        if len(inputs) != 1:
            return None
        (value,) = inputs
    source = value
    while cut := producer(source, "Slice"):
        source = operand(cut)
    schema = schema_of(source.producer())
    return value if schema and schema.gives_neighbours and rank(value) == 3 else None


def _test(
    probe: Probe, gather: ir.Node, indices: ir.Value
) -> tuple[ir.Value, bool, ir.Value, list[int]] | None:
    """The features, whether they are channel-first, the result and the order of its axes."""
    features, result = operand(gather), gather.outputs[0]
    while rank(features) != 3 and (view := producer(features, *_VIEWS)):
        features = operand(view)
    results = [result]
    while has_one_user(result) and is_op(users(result)[0], "Reshape", "Flatten", "Transpose"):
        results.append(result := users(result)[0].outputs[0])
    if rank(features) != 3:
        return None

    seen_features, seen_indices = probe.seen([features, indices])
    values = probe.rng.standard_normal(seen_features.shape, np.float32)
    chosen = probe.rng.integers(seen_indices.max() + 1, size=seen_indices.shape)
    for result in [x for x in reversed(results) if rank(x) == 4]:
        actual = probe.run(result, {features: values, indices: chosen})
        for is_channel_first in (False, True):
            rows = values.swapaxes(1, 2) if is_channel_first else values
            has_width = isinstance(dims(features)[2 - is_channel_first], int)
            if has_width and (order := _order_of(actual, rows, chosen)):
                return features, is_channel_first, result, order
    return None


def _order_of(actual: np.ndarray, rows: np.ndarray, indices: np.ndarray) -> list[int] | None:
    """How the axes of `rows` at `indices` must be turned to give `actual`, if they can be."""
    if len(rows) != len(indices) or indices.max() >= rows.shape[1]:
        return None
    expected = rows[np.arange(len(rows))[:, None, None], indices]
    orders = ([0, *order] for order in itertools.permutations((1, 2, 3)))
    return next((x for x in orders if np.array_equal(actual, expected.transpose(x))), None)
