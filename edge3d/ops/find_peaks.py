"""The highest peaks of heat maps."""

from edge3d.ops.body_parts import INFINITY, constants
from edge3d.ops.dispatch import Array, as_count, call, cast_to_float32
from edge3d.ops.schema import Schema, declare


def find_peaks(
    maps: Array, heat_maps: int, k: int, floor: float, radius: int = 1
) -> tuple[Array, Array, Array]:
    """The k highest cells above `floor` that no neighbour in their own map exceeds.

    Ties go to the lowest channel, then row, then column. A NaN is no peak, and hides none.

    Args:
        maps: [B, C, X, Y].
        heat_maps: how many channels, from the first, are searched.
        radius: 1 compares a cell with its eight neighbours, and 0 with none.

    Returns:
        Falling heights [B, k]; each peak's channel, x and y, int64 [B, k, 3]; and every channel's
        value in its cell, [B, k, C]. An unused row has a height of minus infinity, and zeros.
    """
    heights, places, features = call(
        "FindPeaks",
        cast_to_float32("maps", maps),
        heat_maps=as_count("heat_maps", heat_maps),
        radius=int(radius),
        k=as_count("k", k),
        floor=float(floor),
    )
    return heights, places, features


_BODY = f"""
FindPeaks <heat_maps, radius, k, floor> (maps) => (heights, places, features) {{
    {INFINITY}
    {constants(zero=0.0, none=0, origin=[0], axis_1=[1], axis_2=[2], no_pads=[0] * 3)}
    {constants(as_list=[0, -1], as_planes=[0, 0, -1])}
    nothing = Neg (infinity)
    heat_count = Constant <value_int: int = @heat_maps> ()
    heat_end = Unsqueeze (heat_count, origin)
    heat = Slice (maps, origin, heat_end, axis_1)
    least = Constant <value_float: float = @floor> ()
    is_above = Greater (heat, least)
    floored = Where (is_above, heat, least)
    around = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (floored)
    is_highest = GreaterOrEqual (floored, around)
    reach = Constant <value_int: int = @radius> ()
    stands_alone = Equal (reach, none)
    is_unhidden = Or (is_highest, stands_alone)
    is_peak = And (is_above, is_unhidden)
    peaks = Where (is_peak, heat, nothing)

    listed = Reshape (peaks, as_list)
    count = Constant <value_int: int = @k> ()
    counts = Unsqueeze (count, origin)
    pads = Concat <axis = 0> (no_pads, counts)
    padded = Pad (listed, pads, nothing)
    heights, found = TopK <axis = 1> (padded, counts)
    is_used = Greater (heights, nothing)
    indices = Where (is_used, found, none)

    rows = Shape <start = 2, end = 3> (maps)
    columns = Shape <start = 3> (maps)
    area = Mul (rows, columns)
    index = Unsqueeze (indices, axis_2)
    channel = Div (index, area)
    cell = Mod (index, area)
    x = Div (cell, columns)
    y = Mod (cell, columns)
    places = Concat <axis = 2> (channel, x, y)

    planes = Reshape (maps, as_planes)
    by_cell = Transpose <perm = [0, 2, 1]> (planes)
    picked = GatherND <batch_dims = 1> (by_cell, cell)
    is_used_3d = Unsqueeze (is_used, axis_2)
    features = Where (is_used_3d, picked, zero)
}}
"""

declare(Schema("FindPeaks", _BODY, "Tensor maps, *, int heat_maps, int radius, int k, float floor"))
