"""Points to an occupancy grid."""

from edge3d.ops.body_parts import BOUNDING_BOX, constants, ones_at
from edge3d.ops.dispatch import Array, as_count, as_float32, call
from edge3d.ops.schema import Schema, declare


def voxelize(points: Array, size: int = 32, cell: float = 0.0) -> Array:
    """Marks the cells that hold a point, in a grid centred on each cloud's bounding box.

    Args:
        points: [B, N, 3]. Rows with a NaN or an infinity are absent.
        size: cells along each side.
        cell: a cell's side; points beyond the grid are dropped. Zero instead fits the box's
            longest side to the central `size - 2` cells.

    Returns:
        float32 [B, 1, size, size, size] of 0 and 1, indexed by x, y, z.
    """
    return call(
        "Voxelize", as_float32("points", points), size=as_count("size", size), cell=float(cell)
    )[0]


_BODY = f"""
Voxelize <size, cell> (points) => (grid) {{
    {BOUNDING_BOX}
    {constants(zero=0.0, half=0.5, one=1.0, point_like=2e-36, slack=1 / 1024)}
    {constants(origin=[0], axis_2=[2], single=[1])}
    side = Constant <value_int: int = @size> ()
    cell_side = Constant <value_float: float = @cell> ()
    side_f = Cast <to = 1> (side)
    middle = Mul (side_f, half)
    fixed = Greater (cell_side, zero)
    first_cell = Where (fixed, zero, one)
    top_cell = Sub (side_f, one)
    last_cell = Sub (top_cell, first_cell)

    longest = ReduceMax (half_sides, axis_2)
    has_extent = Greater (longest, point_like)
    safe_longest = Max (longest, point_like)
    fitted_reach = Sub (middle, one)
    stretched = Div (fitted_reach, safe_longest)
    fitted_scale = Where (has_extent, stretched, zero)
    safe_cell = Max (cell_side, point_like)
    fixed_scale = Div (one, safe_cell)
    scale = Where (fixed, fixed_scale, fitted_scale)

    centred = Sub (points_clean, centre)
    offsets = Mul (centred, scale)
    distances = Abs (offsets)
    farthest = ReduceMax (distances, axis_2)
    reach = Add (middle, slack)
    outside = Greater (farthest, reach)
    dropped = Or (outside, points_absent)

    positions = Add (offsets, middle)
    held = Clip (positions, first_cell, last_cell)
    cells = Cast <to = 7> (held)
    x, y, z = Split <axis = 2, num_outputs = 3> (cells)
    x_rows = Mul (x, side)
    row = Add (x_rows, y)
    row_start = Mul (row, side)
    index = Add (row_start, z)
    sides = Unsqueeze (side, origin)
    item_shape = Concat <axis = 0> (single, sides, sides, sides)
    {ones_at("index", "dropped", "item_shape")}
}}
"""

declare(
    Schema(
        "Voxelize",
        _BODY,
        "Tensor points, *, int size, float cell",
        clouds=(0,),
        centres=True,
        gives_occupancy=True,
        grid_side=lambda size, cell: size * cell,
        metric_attribute="cell",
    )
)
