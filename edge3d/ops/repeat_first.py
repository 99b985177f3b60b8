"""FPS as most research code ends it: with its first sample, once no distinct point is left."""

from edge3d.ops.body_parts import constants
from edge3d.ops.dispatch import Array, call
from edge3d.ops.fps import sample
from edge3d.ops.schema import Schema, declare


def fps_repeating_first(points: Array, samples: int) -> Array:
    indices, sampled, _ = sample(points, samples)
    return call("RepeatFirst", indices, sampled)[0]


_BODY = f"""
RepeatFirst (indices, sampled) => (chosen) {{
    {constants(below=-1, origin=[0], rows=[1], columns=[2], coordinates=[3], half=0.5)}
    each_row = Unsqueeze (sampled, columns)
    each_column = Unsqueeze (sampled, rows)
    matches = Equal (each_row, each_column)
    match_flags = Cast <to = 1> (matches)
    are_same = ReduceMin <keepdims = 0> (match_flags, coordinates)
    earlier = Trilu <upper = 0> (are_same, below)
    copy_flags = ReduceMax <keepdims = 0> (earlier, columns)
    is_copy = Greater (copy_flags, half)
    first = Slice (indices, origin, rows, rows)
    chosen = Where (is_copy, first, indices)
}}
"""

declare(Schema("RepeatFirst", _BODY, "Tensor indices, Tensor sampled", gives_samples=True))
