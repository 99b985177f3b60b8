"""Points to occupancy seen from above, over a fixed range."""

from collections.abc import Sequence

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
        x_cells=as_count("shape[0]", shape[0]),
        y_cells=as_count("shape[1]", shape[1]),
        slices=as_count("shape[2]", shape[2]),
        margin=int(margin),
        x_min=float(corner[0]),
        y_min=float(corner[1]),
        z_min=float(corner[2]),
        cell=float(cell),
        slice_height=float(slice_height),
    )[0]


def _listed(name: str, kind: str, *attributes: str) -> str:
    """Defines `name`, a vector of these attributes."""
    parts = [f"{name}_{i}" for i in range(len(attributes))]
    lines = [
        f"{part}_scalar = Constant <value_{kind}: {kind} = @{attribute}> ()\n"
        f"{part} = Unsqueeze ({part}_scalar, origin)"
        for part, attribute in zip(parts, attributes, strict=True)
    ]
    return "\n".join([*lines, f"{name} = Concat <axis = 0> ({', '.join(parts)})"])


_BODY = f"""
BirdsEye <x_cells, y_cells, slices, margin, x_min, y_min, z_min, cell, slice_height>
        (points) => (grid) {{
    {masked("points")}
    {constants(zero=0.0, along_ground=[1, 1, 0], origin=[0], axis_2=[2])}
    {_listed("corner", "float", "x_min", "y_min", "z_min")}
    {_listed("sides", "float", "cell", "cell", "slice_height")}
    {_listed("counts", "int", "x_cells", "y_cells", "slices")}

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
    z_rows = Mul (z, counts_0)
    row = Add (z_rows, x)
    row_start = Mul (row, counts_1)
    index = Add (row_start, y)
    item_shape = Concat <axis = 0> (counts_2, counts_0, counts_1)
    {ones_at("index", "dropped", "item_shape")}
}}
"""

declare(
    Schema(
        "BirdsEye",
        _BODY,
        "Tensor points, *, int x_cells, int y_cells, int slices, int margin, float x_min, "
        "float y_min, float z_min, float cell, float slice_height",
        clouds=(0,),
        gives_occupancy=True,
        metric_attribute="cell",
    )
)
