"""The points of each box, in its own frame."""

from edge3d.ops.body_parts import constants
from edge3d.ops.box_parts import containing, with_headings
from edge3d.ops.dispatch import Array, as_count, as_float32, call
from edge3d.ops.schema import Schema, declare


def points_in_boxes(
    points: Array, boxes: Array, k: int, margin: float = 0.0
) -> tuple[Array, Array]:
    """k of the points inside each box, evenly spaced by index. If there are fewer, they repeat.

    Args:
        points: [B, N, 3]. Rows with a NaN or an infinity are absent.
        boxes: [B, K, 7]: the centre's x, y, z, then length, width, height, and yaw about z.
        margin: moves every face outward. A point on a face is outside.

    Returns:
        float32 [B, K, k, 3], from the box's centre and with x along its length; zeros for an empty
        box. Then how many points each box holds, int64 [B, K].
    """
    inputs = as_float32("points", points), *with_headings(boxes)
    gathered, counts = call("PointsInBoxes", *inputs, k=as_count("k", k), margin=float(margin))
    return gathered, counts


# Each point of a box writes its index at its rank, from 1. The others write to the spare rank 0.
_BODY = f"""
PointsInBoxes <k, margin> (points, boxes, headings) => (gathered, counts) {{
    {containing("points")}
    {constants(zero=0.0, first=0, step=1, along_points=2, axis_2=[2], axis_3=[3])}
    {constants(one_more=[0, 0, 0, 0, 0, 1])}
    inside_ones = Cast <to = 7> (inside)
    count_column = ReduceSum (inside_ones, axis_2)
    counts = Squeeze (count_column, axis_2)
    narrow_ones = Cast <to = 6> (inside)
    narrow_running = CumSum (narrow_ones, along_points)
    running = Cast <to = 7> (narrow_running)
    ranks = Mul (running, inside_ones)

    sizes = Shape (ranks)
    point_count = Gather (sizes, along_points)
    numbers = Range (first, point_count, step)
    all_numbers = Expand (numbers, sizes)
    unranked = Pad (inside_ones, one_more)
    by_rank = ScatterElements <axis = 2> (unranked, ranks, all_numbers)

    slot_count = Constant <value_int: int = @k> ()
    slots = Range (first, slot_count, step)
    spread = Mul (slots, count_column)
    skipped = Div (spread, slot_count)
    wanted = Add (skipped, step)
    chosen = GatherElements <axis = 2> (by_rank, wanted)
    x = GatherElements <axis = 2> (along, chosen)
    y = GatherElements <axis = 2> (across, chosen)
    z = GatherElements <axis = 2> (up, chosen)
    x_column = Unsqueeze (x, axis_3)
    y_column = Unsqueeze (y, axis_3)
    z_column = Unsqueeze (z, axis_3)
    local = Concat <axis = 3> (x_column, y_column, z_column)
    has_any = Greater (count_column, first)
    has_any_4d = Unsqueeze (has_any, axis_3)
    gathered = Where (has_any_4d, local, zero)
}}
"""

declare(
    Schema(
        "PointsInBoxes",
        _BODY,
        "Tensor points, Tensor boxes, Tensor headings, *, int k, float margin",
        clouds=(0,),
    )
)
