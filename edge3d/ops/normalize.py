"""Clouds into the unit ball."""

from edge3d.ops.body_parts import BOUNDING_BOX, NAN, constants, squared_lengths
from edge3d.ops.dispatch import Array, as_float32, call
from edge3d.ops.schema import Schema, declare


def normalize(points: Array) -> Array:
    """Subtracts the bounding box's centre, and divides by the largest distance from it.

    It uses no sum, because a mean rounds differently in each runtime and would change FPS's order.

    Args:
        points: [B, N, 3].

    Returns:
        float32 [B, N, 3]. Absent points are NaN.
    """
    return call("Normalize", as_float32("points", points))[0]


_BODY = f"""
Normalize (points) => (normalized) {{
    {BOUNDING_BOX}
    {NAN}
    {constants(zero=0.0, one=1.0, rows=[1], axes=[2])}
    {constants(huge=2.0**60, shrink=2.0**-70, tiny=2.0**-40, grow=2.0**90)}
    longest = ReduceMax (half_sides, axes)
    is_huge = Greater (longest, huge)
    is_tiny = Less (longest, tiny)
    unless_huge = Where (is_tiny, grow, one)
    scale = Where (is_huge, shrink, unless_huge)
    offsets = Sub (points_clean, centre)
    centred = Mul (offsets, scale)
    {squared_lengths("centred", axis=2)}
    counted = Where (points_absent, zero, centred_squared)
    largest = ReduceMax (counted, rows)
    has_extent = Greater (largest, zero)
    root = Sqrt (largest)
    radius = Where (has_extent, root, one)
    scaled = Div (centred, radius)
    normalized = Where (points_absent, not_a_number, scaled)
}}
"""

declare(
    Schema("Normalize", _BODY, "Tensor points", clouds=(0,), centres=True, gives_coordinates=True)
)
