"""The k nearest neighbours, by coordinates or by features."""

from edge3d.ops.body_parts import (
    BOUNDING_BOX,
    COORDINATE_DISTANCES,
    SORT_KEYS,
    constants,
    least_k,
    masked,
)
from edge3d.ops.dispatch import Array, as_count, as_float32, call
from edge3d.ops.schema import Schema, declare


def knn(points: Array, queries: Array, k: int) -> tuple[Array, Array]:
    """Each query's k nearest points, exactly, ordered by distance and then by index.

    With fewer than k points the nearest repeats. An absent query gets index 0 and infinity.

    Args:
        points: [B, N, width]. Rows with a NaN or an infinity are absent.
        queries: [B, Q, width].

    Returns:
        Indices, int64 [B, Q, k], and squared distances, float32 [B, Q, k].
    """
    cloud = as_float32("points", points, width=None)
    width = cloud.shape[2]
    name = "NearestNeighbors" if width == 3 else "NearestFeatures"
    indices, distances = call(
        name, cloud, as_float32("queries", queries, width), k=as_count("k", k)
    )
    return indices, distances


# As a matrix product. Centring on the bounding box keeps its terms from cancelling.
_FEATURE_DISTANCES = f"""
    {BOUNDING_BOX}
    {constants(zero=0.0, minus_two=-2.0, width=[2])}
    p = Sub (points_clean, centre)
    q = Sub (queries_clean, centre)
    p_lengths = ReduceSumSquare (p, width)
    q_lengths = ReduceSumSquare (q, width)
    p_row = Transpose <perm = [0, 2, 1]> (p_lengths)
    p_columns = Transpose <perm = [0, 2, 1]> (p)
    products = MatMul (q, p_columns)
    cross_terms = Mul (products, minus_two)
    lengths = Add (q_lengths, p_row)
    estimated = Add (lengths, cross_terms)
    measured = Max (estimated, zero)
"""


def _schema(name: str, distances: str, *, rounds: bool) -> Schema:
    body = f"""
        {name} <k> (points, queries) => (keys_places, distances) {{
            {masked("queries")}
            {distances}
            {SORT_KEYS}
            {least_k("keys")}
            has_overflowed = Equal (keys_least, largest_key)
            distances = Where (has_overflowed, infinity, keys_least)
        }}
    """
    signature = "Tensor points, Tensor queries, *, int k"
    return Schema(name, body, signature, clouds=(0, 1), gives_neighbours=True, rounds=rounds)


declare(
    _schema("NearestNeighbors", masked("points") + COORDINATE_DISTANCES, rounds=False),
    _schema("NearestFeatures", _FEATURE_DISTANCES, rounds=True),
)
