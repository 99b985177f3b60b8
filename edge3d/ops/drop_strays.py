"""Stray points out of a cloud of one object."""

from edge3d.ops.body_parts import INFINITY, LARGEST_FLOAT, NAN, constants, masked, squared_lengths
from edge3d.ops.dispatch import Array, as_count, as_float32, call
from edge3d.ops.schema import Schema, declare


def drop_strays(points: Array, most: int = 16) -> Array:
    """Marks as absent the points that are over twice as far from the centre as all the rest.

    The centre is that of the bounding box, less the `most` outermost points on each side. A thin
    part stays, because it has no such gap.

    Args:
        points: [B, N, 3].
        most: how many may go, up to 31. Fewer than a third of a cloud's points ever do.

    Returns:
        float32 [B, N, 3]. Absent points are NaN.
    """
    return call("DropStrays", as_float32("points", points), most=as_count("most", most))[0]


def _greatest(keys: str) -> str:
    """Defines `<keys>_top` [B, most + 1, C], falling, of the points that are present."""
    return f"""
        {keys}_present = Where (points_absent, lowest, {keys})
        {keys}_padded = Pad ({keys}_present, pads, lowest)
        {keys}_top, {keys}_places = TopK <axis = 1> ({keys}_padded, taken)
    """


_BODY = f"""
DropStrays <most> (points) => (kept) {{
    {masked("points")}
    {INFINITY}
    {NAN}
    {constants(zero=0.0, half=0.5, four=4.0, lowest=-LARGEST_FLOAT, first=0, step=1, three=3)}
    {constants(origin=[0], rows=[1], last_axis=[2], no_pads=[0] * 4)}
    limit = Constant <value_int: int = @most> ()
    limits = Unsqueeze (limit, origin)
    taken = Add (limits, rows)
    pads = Concat <axis = 0> (no_pads, taken, origin)

    is_present = Not (points_absent)
    present_ones = Cast <to = 7> (is_present)
    present = ReduceSum <keepdims = 0> (present_ones, rows)
    others = Sub (present, step)
    third = Div (others, three)
    suspects = Min (third, limit)
    suspect_rows = Unsqueeze (suspects, last_axis)

    negated = Neg (points_clean)
    {_greatest("points_clean")}
    {_greatest("negated")}
    high = GatherND <batch_dims = 1> (points_clean_top, suspect_rows)
    negated_low = GatherND <batch_dims = 1> (negated_top, suspect_rows)
    half_high = Mul (high, half)
    half_negated_low = Mul (negated_low, half)
    centre = Sub (half_high, half_negated_low)

    offsets = Sub (points_clean, centre)
    {squared_lengths("offsets", axis=2)}
    {_greatest("offsets_squared")}
    outer = Slice (offsets_squared_top, origin, limits, rows)
    inner = Slice (offsets_squared_top, rows, taken, rows)
    bar = Mul (inner, four)
    is_wide = Greater (outer, bar)
    has_extent = Greater (inner, zero)
    flat_ranks = Range (first, limit, step)
    ranks = Unsqueeze (flat_ranks, rows)
    is_suspect = Less (ranks, suspect_rows)
    is_open = And (is_wide, has_extent)
    is_gap = And (is_open, is_suspect)
    reaches = Where (is_gap, inner, infinity)
    reach = ReduceMin (reaches, rows)
    is_stray = Greater (offsets_squared, reach)
    dropped = Or (is_stray, points_absent)
    kept = Where (dropped, not_a_number, points)
}}
"""

declare(
    Schema(
        "DropStrays",
        _BODY,
        "Tensor points, *, int most",
        clouds=(0,),
        selects_points=True,
        gives_coordinates=True,
    )
)
