"""The points within a radius."""

from edge3d.ops.body_parts import COORDINATE_DISTANCES, SORT_KEYS, constants, least_k, masked
from edge3d.ops.dispatch import Array, as_count, as_float32, call
from edge3d.ops.schema import Schema, declare


def ball_query(points: Array, queries: Array, radius: float, k: int) -> Array:
    """The first k points, by index, within `radius` of each query, filled up with the first.

    An empty ball gives the nearest point, and an absent query index 0.

    Args:
        points: [B, N, 3]. Rows with a NaN or an infinity are absent.
        queries: [B, Q, 3].

    Returns:
        int64 [B, Q, k].
    """
    inputs = as_float32("points", points), as_float32("queries", queries)
    return call("BallQuery", *inputs, radius=float(radius), k=as_count("k", k))[0]


# A point's key is how many points of the ball come up to it, which orders them by index.
_BODY = f"""
BallQuery <radius, k> (points, queries) => (indices) {{
    {masked("points")}
    {masked("queries")}
    {COORDINATE_DISTANCES}
    {SORT_KEYS}
    {constants(along_points=2)}
    reach = Constant <value_float: float = @radius> ()
    squared_reach = Mul (reach, reach)
    is_inside = LessOrEqual (keys, squared_reach)
    inside_ones = Cast <to = 1> (is_inside)
    positions = CumSum (inside_ones, along_points)
    inside = Where (is_inside, positions, infinity)
    {least_k("inside")}
    has_any = Less (inside_least, infinity)
    nearest = ArgMin <axis = 2> (keys)
    indices = Where (has_any, inside_places, nearest)
}}
"""

declare(
    Schema(
        "BallQuery",
        _BODY,
        "Tensor points, Tensor queries, *, float radius, int k",
        clouds=(0, 1),
        gives_neighbours=True,
    )
)
