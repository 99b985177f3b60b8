"""Removing duplicate boxes."""

from typing import Any

from edge3d.ops.body_parts import constants
from edge3d.ops.box_parts import containing, with_headings
from edge3d.ops.dispatch import Array, as_count, call, cast_to_float32
from edge3d.ops.schema import Schema, declare


def distinct_boxes(boxes: Array, scores: Any, k: int, margin: float = 0.0) -> tuple[Array, Array]:
    """Takes the best box that is left, up to k times, and each time discards its duplicates.

    Two boxes are duplicates if either holds the other's centre, which two solid objects never do.
    Ties go to the lowest index.

    Args:
        boxes: [B, K, 7]: the centre's x, y, z, then length, width, height, and yaw about z.
        scores: [B, K]. A row whose score is not above zero is unused.
        margin: moves every face outward.

    Returns:
        int64 indices [B, k], and their falling scores. Both are zero in an unused row.
    """
    inputs = *with_headings(boxes), cast_to_float32("scores", scores)
    indices, kept = call("DistinctBoxes", *inputs, k=as_count("k", k), margin=float(margin))
    return indices, kept


_BODY = f"""
DistinctBoxes <k, margin> (boxes, headings, scores) => (indices, kept_scores) {{
    {constants(zero=0.0, first=0, step=1, origin=[0], axis_1=[1], axis_2=[2], three=[3])}
    centres = Slice (boxes, origin, three, axis_2)
    {containing("centres")}
    holds = Cast <to = 1> (inside)
    is_held = Transpose <perm = [0, 2, 1]> (holds)
    duplicates = Add (holds, is_held)

    sizes = Shape (scores)
    box_count = Gather (sizes, step)
    numbers = Range (first, box_count, step)
    is_used = Greater (scores, zero)
    first_left = Where (is_used, scores, zero)
    turns = Constant <value_int: int = @k> ()
    always = Constant <value = bool {{1}}> ()
    last_left, index_stack, score_stack = Loop (turns, always, first_left) <
        body = take (int64 turn, bool going, float[B, K] left)
                 => (bool still_going, float[B, K] next_left, int64[B, 1] best, float[B, 1] top) {{
            still_going = Identity (going)
            index = ArgMax <axis = 1> (left)
            top = GatherElements <axis = 1> (left, index)
            clashes = GatherND <batch_dims = 1> (duplicates, index)
            is_duplicate = Greater (clashes, zero)
            is_taken = Equal (numbers, index)
            is_gone = Or (is_duplicate, is_taken)
            next_left = Where (is_gone, zero, left)
            best = Identity (index)
        }}
    >
    indices_by_turn = Squeeze (index_stack, axis_2)
    indices = Transpose (indices_by_turn)
    scores_by_turn = Squeeze (score_stack, axis_2)
    kept_scores = Transpose (scores_by_turn)
}}
"""

declare(
    Schema(
        "DistinctBoxes",
        _BODY,
        "Tensor boxes, Tensor headings, Tensor scores, *, int k, float margin",
    )
)
