"""Features carried from points to queries, by inverse squared distance."""

from typing import Any

from edge3d.errors import Error
from edge3d.ops.body_parts import constants
from edge3d.ops.dispatch import Array, as_float32, call
from edge3d.ops.knn import knn
from edge3d.ops.schema import Schema, declare


def interpolate(points: Array, features: Array, queries: Array) -> Array:
    """Weights each query's three nearest points by 1 / (d * d + 1e-8). An absent query gets zeros.

    Args:
        points: [B, N, 3].
        features: [B, N, C]. The gradient flows to these.
        queries: [B, Q, 3].

    Returns:
        float32 [B, Q, C].
    """
    cloud, values = as_float32("points", points), as_float32("features", features, width=None)
    if cloud.shape[1] != values.shape[1]:
        raise Error(f"there are {cloud.shape[1]} points and {values.shape[1]} rows of features.")
    return call("Interpolate", values, *knn(cloud, queries, 3))[0]


def _gradients(gradient: Any, features: Any, indices: Any, distances: Any) -> tuple[Any, ...]:
    weights = 1 / (distances + 1e-8)
    weights = weights / weights.sum(2, keepdim=True).clamp(min=1e-37)
    shares = (gradient[:, :, None] * weights[..., None]).flatten(1, 2)
    targets = indices.flatten(1)[..., None].expand_as(shares)
    return features.new_zeros(features.shape).scatter_add(1, targets, shares), None, None


_BODY = f"""
Interpolate (features, indices, distances) => (blended) {{
    {constants(one=1.0, softening=1e-8, least_total=1e-37, neighbours=[2], new_axis=[3])}
    softened = Add (distances, softening)
    closeness = Div (one, softened)
    total = ReduceSum (closeness, neighbours)
    safe_total = Max (total, least_total)
    weights = Div (closeness, safe_total)
    weight_column = Unsqueeze (weights, new_axis)
    index_rows = Unsqueeze (indices, new_axis)
    gathered = GatherND <batch_dims = 1> (features, index_rows)
    weighted = Mul (gathered, weight_column)
    blended = ReduceSum <keepdims = 0> (weighted, neighbours)
}}
"""

declare(
    Schema(
        "Interpolate",
        _BODY,
        "Tensor features, Tensor indices, Tensor distances",
        _gradients,
        rounds=True,
    )
)
