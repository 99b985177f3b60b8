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


def masked(points: str) -> str:
    """Defines `<points>_absent` [B, N, 1], and `<points>_clean` with those rows zeroed."""
    return f"""
        {points}_nan = IsNaN ({points})
        {points}_inf = IsInf ({points})
        {points}_bad = Or ({points}_nan, {points}_inf)
        {points}_flags = Cast <to = 1> ({points}_bad)
        {constants(**{f"{points}_width": [2], f"{points}_zero": 0.0})}
        {points}_worst = ReduceMax ({points}_flags, {points}_width)
        {points}_absent = Greater ({points}_worst, {points}_zero)
        {points}_clean = Where ({points}_absent, {points}_zero, {points})
    """


# From `points`: its bounding box's `centre` and `half_sides`, [B, 1, 3]. See plugins/core/points.h.
BOUNDING_BOX = f"""
    {masked("points")}
    {constants(box_half=0.5, box_rows=[1], box_largest=3.4028234663852886e38)}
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
