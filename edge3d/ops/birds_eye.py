"""Points to occupancy seen from above, over a fixed range."""

from collections.abc import Sequence

import numpy as np

from edge3d.errors import Error
from edge3d.ops.body_parts import constants, masked, ones_at
from edge3d.ops.dispatch import Array, as_count, as_float32, call
from edge3d.ops.schema import Schema, declare


def birds_eye(
    points: Array,
    corner: Sequence[float],
    shape: Sequence[int],
    cell: float,
    slice_height: float,
    margin: int = 0,
) -> Array:
    """Marks the cells that hold a point, with slices of height as channels.

    A point's cell is `floor((point - corner) / (cell, cell, slice_height))`, in float32.

    Args:
        points: [B, N, 3]. Rows with a NaN or an infinity are absent. Those beyond the grid are
            dropped.
        corner: the grid's least x, y and z.
        shape: its cells along x, y and z.
        cell: a cell's side along x and y.
        slice_height: its side along z.
        margin: this many cells at each end of x and y stay empty.

    Returns:
        float32 [B, Z, X, Y] of 0 and 1.
    """
    if len(corner) != 3 or len(shape) != 3:
        raise Error(f"corner and shape each need x, y and z, not {corner} and {shape}.")
    return call(
        "BirdsEye",
        as_float32("points", points),
        corner=[float(low) for low in corner],
        shape=[as_count("each size in shape", size) for size in shape],
        cell=float(cell),
        slice_height=float(slice_height),
        margin=int(margin),
    )[0]


_BODY = f"""
BirdsEye <corner, shape, cell, slice_height, margin> (points) => (grid) {{
    {masked("points")}
    {constants(zero=0.0, along_ground=[1, 1, 0], axis_2=[2])}
    corner = Constant <value_floats: floats = @corner> ()
    counts = Constant <value_ints: ints = @shape> ()
    cell_side = Constant <value_float: float = @cell> ()
    slice_side = Constant <value_float: float = @slice_height> ()
    is_ground = Cast <to = 9> (along_ground)
    sides = Where (is_ground, cell_side, slice_side)

    offsets = Sub (points_clean, corner)
    positions = Div (offsets, sides)
    margin_cells = Constant <value_int: int = @margin> ()
    first_cells = Mul (margin_cells, along_ground)
    end_cells = Sub (counts, first_cells)
    starts = Cast <to = 1> (first_cells)
    limits = Cast <to = 1> (end_cells)
    before = Less (positions, starts)
    beyond = GreaterOrEqual (positions, limits)
    off_axis = Or (before, beyond)
    off_flags = Cast <to = 1> (off_axis)
    off_any = ReduceMax (off_flags, axis_2)
    outside = Greater (off_any, zero)
    dropped = Or (outside, points_absent)

    held = Where (off_axis, zero, positions)
    cells = Cast <to = 7> (held)
    x, y, z = Split <axis = 2, num_outputs = 3> (cells)
    x_cells, y_cells, slices = Split <axis = 0, num_outputs = 3> (counts)
    z_rows = Mul (z, x_cells)
    row = Add (z_rows, x)
    row_start = Mul (row, y_cells)
    index = Add (row_start, y)
    item_shape = Concat <axis = 0> (slices, x_cells, y_cells)
    {ones_at("index", "dropped", "item_shape")}
}}
"""


def _bounds(
    corner: list[float], shape: list[int], cell: float, slice_height: float, margin: int
) -> list[list[float]]:
    sides, margins = np.array([cell, cell, slice_height]), np.array([margin, margin, 0])
    return [(corner + cells * sides).round(3).tolist() for cells in (margins, shape - margins)]


declare(
    Schema(
        "BirdsEye",
        _BODY,
        "Tensor points, *, float[] corner, int[] shape, float cell, float slice_height, int margin",
        clouds=(0,),
        gives_occupancy=True,
        metric_attribute="cell",
        bounds=_bounds,
    )
)
