"""Farthest point sampling."""

from typing import Any

from edge3d.ops.body_parts import INFINITY, NAN, constants, masked, squared_lengths
from edge3d.ops.dispatch import Array, as_count, as_float32, call
from edge3d.ops.schema import Schema, declare


def fps(points: Array, samples: int) -> Array:
    """Takes the first point present, then each time the farthest from all taken so far.

    The lowest index wins ties. No index repeats until every point is taken, and then the sequence
    starts again. For a random start, shuffle the points.

    Args:
        points: [B, N, 3]. Rows with a NaN or an infinity are absent.

    Returns:
        int64 [B, samples].
    """
    return sample(points, samples)[0]


def sample(points: Array, samples: int) -> tuple[Array, Array, Array]:
    """`fps`'s indices, the points at them [B, samples, 3], and those with the repeats absent."""
    cloud = as_float32("points", points)
    if stride := _stride(cloud.shape[1], samples):
        indices, sampled, distinct = call("StridedSample", cloud, stride=stride)
    else:
        count = as_count("samples", int(samples) if _is_traced(samples) else samples)
        indices, sampled, distinct = call("FarthestPointSample", cloud, samples=count)
    return indices, sampled, distinct


def _is_traced(size: object) -> bool:
    return type(size).__name__ == "SymInt"


def _stride(count: Any, samples: Any) -> int | None:
    """While torch traces: s, if `samples` is `count // s` at every size."""
    if not (_is_traced(count) and _is_traced(samples)):
        return None
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    most = count.node.hint // max(samples.node.hint, 1)
    least = count.node.hint // (samples.node.hint + 1) + 1
    strides = range(least, most + 1)
    return next((x for x in strides if statically_known_true(count // x == samples)), None)


def downsample(points: Array, samples: int) -> Array:
    """The points that `fps` takes, in their own order and then absent ones: [B, samples, 3].

    A cloud with no more points than that keeps them all, at no cost.
    """
    return call("Downsample", as_float32("points", points), samples=as_count("samples", samples))[0]


# Defines `order` [B, samples], whose first `taken` [B, 1] are the samples, and the `slots`.
# A gap is a point's squared distance to the nearest sample, or -1 once it is taken or absent.
def _sample_in_order(count: str) -> str:
    return f"""
    {masked("points")}
    {INFINITY}
    {NAN}
    {constants(spent=-1.0, first=0, step=1, rows=[1], last_axis=[2])}
    always = Constant <value = bool {{1}}> ()
    sizes = Shape (points)
    point_count = Gather (sizes, step)
    {count}
    flat_numbers = Range (first, point_count, step)
    numbers = Unsqueeze (flat_numbers, rows)
    first_gaps = Where (points_absent, spent, infinity)
    last_gaps, stacked = Loop (count, always, first_gaps) <
        body = take (int64 turn, bool going, float[B, N, 1] gaps)
                 => (bool still_going, float[B, N, 1] next_gaps, int64[B, 1] choice) {{
            still_going = Identity (going)
            widest = ArgMax <axis = 1> (gaps)
            chosen = GatherND <batch_dims = 1> (points_clean, widest)
            offsets = Sub (points_clean, chosen)
            {squared_lengths("offsets", axis=2)}
            shrunk = Min (gaps, offsets_squared)
            is_chosen = Equal (numbers, widest)
            next_gaps = Where (is_chosen, spent, shrunk)
            choice = Squeeze (widest, last_axis)
        }}
    >
    by_turn = Squeeze (stacked, last_axis)
    order = Transpose (by_turn)
    present_3d = Not (points_absent)
    present_ones = Cast <to = 7> (present_3d)
    taken = ReduceSum <keepdims = 0> (present_ones, rows)
    slots = Range (first, count, step)
    is_new = Less (slots, taken)
    is_new_3d = Unsqueeze (is_new, last_axis)
"""


_FIXED = "count = Constant <value_int: int = @samples> ()"
_STRIDED = "every = Constant <value_int: int = @stride> () count = Div (point_count, every)"


def _sample(header: str, count: str) -> str:
    return f"""
{header} (points) => (indices, sampled, distinct) {{
    {_sample_in_order(count)}
    period = Max (taken, step)
    turns = Mod (slots, period)
    indices = GatherElements <axis = 1> (order, turns)
    index_rows = Unsqueeze (indices, last_axis)
    sampled = GatherND <batch_dims = 1> (points_clean, index_rows)
    distinct = Where (is_new_3d, sampled, not_a_number)
}}
"""


# Sorting by TopK would cap the samples at TensorRT's 3840, and round indices above 2^24.
_DOWNSAMPLE = f"""
Downsample <samples> (points) => (kept) {{
    {_sample_in_order(_FIXED)}
    {constants(zero=0.0, origin=[0])}
    is_spent = Less (last_gaps, zero)
    is_taken = And (is_spent, present_3d)
    taken_ones = Cast <to = 6> (is_taken)
    taken_before = CumSum <exclusive = 1> (taken_ones, step)
    places = Cast <to = 7> (taken_before)
    place_column = Where (is_taken, places, count)
    targets = Expand (place_column, sizes)
    counts = Unsqueeze (count, origin)
    with_spare = Add (counts, rows)
    batch = Shape <end = 1> (points)
    width = Shape <start = 2> (points)
    padded_shape = Concat <axis = 0> (batch, with_spare, width)
    empty = Expand (zero, padded_shape)
    placed = ScatterElements <axis = 1> (empty, targets, points_clean)
    compact = Slice (placed, origin, counts, rows)
    kept = Where (is_new_3d, compact, not_a_number)
}}
"""

for name, attribute, body in (
    ("FarthestPointSample", "samples", _sample("FarthestPointSample <samples>", _FIXED)),
    ("StridedSample", "stride", _sample("StridedSample <stride>", _STRIDED)),
    ("Downsample", "samples", _DOWNSAMPLE),
):
    signature = f"Tensor points, *, int {attribute}"
    traits: dict[str, Any] = {"gives_coordinates": True, "gives_samples": name != "Downsample"}
    declare(Schema(name, body, signature, clouds=(0,), **traits))
