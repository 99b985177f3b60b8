"""ONNX text that several function bodies share."""


def constants(**values: float | int | list[int] | list[float]) -> str:
    """Scalars and lists: float32 for Python floats and int64 for ints."""
    lines = []
    for name, value in values.items():
        plural = "s" if isinstance(value, list) else ""
        kind = type(value[0] if isinstance(value, list) else value).__name__
        lines.append(f"{name} = Constant <value_{kind}{plural} = {value}> ()")
    return "\n".join(lines)


INFINITY = "infinity = Constant <value = float {inf}> ()"
NAN = "not_a_number = Constant <value = float {nan}> ()"
LARGEST_FLOAT = 3.4028234663852886e38


def masked(points: str) -> str:
    """Defines `<points>_absent` [B, N, 1], and `<points>_clean` with those rows zeroed."""
    return f"""
        {points}_nan = IsNaN ({points})
        {points}_inf = IsInf ({points})
        {points}_bad = Or ({points}_nan, {points}_inf)
        {points}_flags = Cast <to = 1> ({points}_bad)
        {points}_width = Constant <value_ints = [2]> ()
        {points}_zero = Constant <value_float = 0.0> ()
        {points}_worst = ReduceMax ({points}_flags, {points}_width)
        {points}_absent = Greater ({points}_worst, {points}_zero)
        {points}_clean = Where ({points}_absent, {points}_zero, {points})
    """


def squared_lengths(vectors: str, axis: int) -> str:
    """Defines `<vectors>_squared`, summed in the kernels' order. `axis` keeps a size of one."""
    return f"""
        {vectors}_squares = Mul ({vectors}, {vectors})
        {vectors}_x, {vectors}_y, {vectors}_z =
            Split <axis = {axis}, num_outputs = 3> ({vectors}_squares)
        {vectors}_xy = Add ({vectors}_x, {vectors}_y)
        {vectors}_squared = Add ({vectors}_xy, {vectors}_z)
    """


# From `points` and `queries`, once masked: their squared distances `measured`, [B, Q, N].
COORDINATE_DISTANCES = f"""
    {constants(query_axis=[1], point_axis=[2], coordinate_axis=[3])}
    each_point = Unsqueeze (points_clean, query_axis)
    each_query = Unsqueeze (queries_clean, point_axis)
    differences = Sub (each_point, each_query)
    {squared_lengths("differences", axis=3)}
    measured = Squeeze (differences_squared, coordinate_axis)
"""

# From `measured`: `keys` to sort by, which are infinite only where `unusable`.
SORT_KEYS = f"""
    {INFINITY}
    {constants(largest_key=LARGEST_FLOAT)}
    absent_columns = Transpose <perm = [0, 2, 1]> (points_absent)
    unusable = Or (absent_columns, queries_absent)
    capped = Min (measured, largest_key)
    keys = Where (unusable, infinity, capped)
"""


def least_k(keys: str) -> str:
    """Defines `<keys>_least` and their `<keys>_places`, [B, Q, k], where k is an attribute.

    Past the last finite key, the first repeats. TopK gives ties to the lowest index.
    """
    return f"""
        {constants(top_origin=[0], top_one=[1], top_axis=[2], top_no_pads=[0] * 5)}
        top_count = Constant <value_int: int = @k> ()
        top_k = Unsqueeze (top_count, top_origin)
        top_pads = Concat <axis = 0> (top_no_pads, top_k)
        top_padded = Pad ({keys}, top_pads, infinity)
        top_keys, top_places = TopK <axis = 2, largest = 0> (top_padded, top_k)
        top_is_real = Less (top_keys, infinity)
        top_first_key = Slice (top_keys, top_origin, top_one, top_axis)
        top_first_place = Slice (top_places, top_origin, top_one, top_axis)
        {keys}_least = Where (top_is_real, top_keys, top_first_key)
        {keys}_places = Where (top_is_real, top_places, top_first_place)
    """


# From `points`: its bounding box's `centre` and `half_sides`, [B, 1, 3]. See plugins/core/points.h.
BOUNDING_BOX = f"""
    {masked("points")}
    {constants(box_half=0.5, box_rows=[1], box_largest=LARGEST_FLOAT)}
    box_smallest = Neg (box_largest)
    box_lows = Where (points_absent, box_largest, points_clean)
    box_highs = Where (points_absent, box_smallest, points_clean)
    box_low = ReduceMin (box_lows, box_rows)
    box_high = ReduceMax (box_highs, box_rows)
    box_half_low = Mul (box_low, box_half)
    box_half_high = Mul (box_high, box_half)
    centre = Add (box_half_low, box_half_high)
    half_sides = Sub (box_half_high, box_half_low)
"""


def ones_at(index: str, dropped: str, item_shape: str) -> str:
    """Defines `grid`, [B, *item_shape]: zeros, with a one at each flat `index`, [B, N, 1].

    Points that mark nothing go to one spare cell, which is then cut off: a scatter that only ever
    writes ones needs no reduction, which TensorRT's parser lacks.
    """
    return f"""
        {constants(mark_off=0.0, mark_on=1.0, mark_origin=[0], mark_one=[1], mark_last=[2])}
        mark_volume = ReduceProd ({item_shape})
        mark_column = Where ({dropped}, mark_volume, {index})
        mark_targets = Squeeze (mark_column, mark_last)
        mark_batch = Shape <end = 1> (mark_targets)
        mark_with_spare = Add (mark_volume, mark_one)
        mark_flat_shape = Concat <axis = 0> (mark_batch, mark_with_spare)
        mark_empty = Expand (mark_off, mark_flat_shape)
        mark_cloud_shape = Shape (mark_targets)
        mark_ones = Expand (mark_on, mark_cloud_shape)
        mark_marked = ScatterElements <axis = 1> (mark_empty, mark_targets, mark_ones)
        mark_flat = Slice (mark_marked, mark_origin, mark_volume, mark_one)
        mark_shape = Concat <axis = 0> (mark_batch, {item_shape})
        grid = Reshape (mark_flat, mark_shape)
    """
