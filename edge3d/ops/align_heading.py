"""Clouds into a pose that does not depend on their heading."""

from edge3d.ops.body_parts import BOUNDING_BOX, NAN, constants
from edge3d.ops.dispatch import Array, as_count, as_float32, call
from edge3d.ops.schema import Schema, declare


def align_heading(points: Array, turns: int = 1) -> Array:
    """Centres each cloud, and turns it about z so that its footprint's rectangle is smallest.

    Of the four such poses, it takes the one with the shape's length along x and its mass towards
    +x +y. A cloud whose rectangle is already within 1/32 of the least area only takes quarter
    turns, which are exact.

    Args:
        points: [B, N, 3].
        turns: 2 or 4 follows each cloud with its half turn, or its anticlockwise quarter turns.

    Returns:
        float32 [B * turns, N, 3]. Absent points are NaN.
    """
    return call("AlignHeading", as_float32("points", points), turns=as_count("turns", turns))[0]


# plugins/ops/align_heading/align_heading.h explains the steps.
_BASE = 272.0


def _fits(name: str, headings: str) -> str:
    """For `headings` [B, 1, K]: the turned spots `<name>_u` and `<name>_v`, [B, N, K], and their
    rectangles' `<name>_area`, [B, 1, K]."""
    sides = (
        f"""
        {side}_low = ReduceMin ({side}, rows)
        {side}_high = ReduceMax ({side}, rows)
        {side}_half_low = Mul ({side}_low, half)
        {side}_half_high = Mul ({side}_high, half)
        {side}_half = Sub ({side}_half_high, {side}_half_low)
        {side}_scaled = Mul ({side}_half, {name}_scale)
        """
        for side in (f"{name}_u", f"{name}_v")
    )
    return f"""
        {name}_square = Mul ({headings}, {headings})
        {name}_opposite = Mul ({headings}, twice_base)
        {name}_adjacent = Sub (base_squared, {name}_square)
        {name}_hypotenuse = Add (base_squared, {name}_square)
        {name}_tangent = Div ({name}_opposite, {name}_adjacent)
        {name}_cosine = Div ({name}_adjacent, {name}_hypotenuse)
        {name}_scale = Mul (box_steps, {name}_cosine)
        {name}_from_v = Mul (v, {name}_tangent)
        {name}_from_u = Mul (u, {name}_tangent)
        {name}_u = Add (u, {name}_from_v)
        {name}_v = Sub (v, {name}_from_u)
        {"".join(sides)}
        {name}_area = Mul ({name}_u_scaled, {name}_v_scaled)
    """


def _search(name: str, middle: str, count: int, step: int) -> str:
    """Defines the `<name>_best` of a fan of headings, [B, 1, 1]."""
    offsets = [float((i - count // 2) * step) for i in range(count)]
    return f"""
        {constants(**{f"{name}_offsets": offsets})}
        {name}_fan = Add ({middle}, {name}_offsets)
        {_fits(name, f"{name}_fan")}
        {name}_place = ArgMin <axis = 2> ({name}_area)
        {name}_best = GatherElements <axis = 2> ({name}_fan, {name}_place)
    """


def _steps(name: str, half_u: str, half_v: str) -> str:
    return f"""
        {name}_longest = Max ({half_u}, {half_v}, point_like)
        {name}_steps = Div (step_count, {name}_longest)
    """


def _weighed(side: str) -> str:
    """Defines the points' `<side>_offsets`, their `<side>_mass` and the `<side>_length`."""
    return f"""
        {side}_centre = Add ({side}_half_low, {side}_half_high)
        {side}_offsets = Sub ({side}, {side}_centre)
        {side}_in_steps = Mul ({side}_offsets, fit_steps)
        {side}_counted = Where (points_absent, zero, {side}_in_steps)
        {side}_whole = Cast <to = 7> ({side}_counted)
        {side}_mass = ReduceSum ({side}_whole, rows)
        {side}_lean = Abs ({side}_mass)
        {side}_twice_lean = Add ({side}_lean, {side}_lean)
        {side}_reach = Mul ({side}_half, fit_steps)
        {side}_whole_reach = Cast <to = 7> ({side}_reach)
        {side}_total_reach = Mul ({side}_whole_reach, count)
        {side}_length = Add ({side}_total_reach, {side}_twice_lean)
    """


_BODY = f"""
AlignHeading <turns> (points) => (aligned) {{
    {BOUNDING_BOX}
    {NAN}
    {constants(zero=0.0, half=0.5, quarter=0.25, unit=4.0, near_tie=1 + 1 / 32)}
    {constants(twice_base=2 * _BASE, base_squared=_BASE**2, step_count=64.0, point_like=2e-36)}
    {constants(none=0, one=1, two=2, three=3, four=4, rows=[1], last_axis=[2], any_batch=[-1])}
    offsets = Sub (points_clean, centre)
    stand_in_row = ArgMin <axis = 1> (points_worst)
    stand_in = GatherND <batch_dims = 1> (offsets, stand_in_row)
    filled = Where (points_absent, stand_in, offsets)
    x, y, z = Split <axis = 2, num_outputs = 3> (filled)
    u = Mul (x, quarter)
    v = Mul (y, quarter)
    half_x, half_y, half_z = Split <axis = 2, num_outputs = 3> (half_sides)
    {_steps("box", "half_x", "half_y")}

    straight = Sub (half_z, half_z)
    {_fits("unturned", "straight")}
    {_search("wide", "straight", 25, 9)}
    {_search("narrow", "wide_best", 5, 3)}
    {_search("fine", "narrow_best", 5, 1)}
    least_area = ReduceMin (fine_area, last_axis)
    tolerated_area = Mul (least_area, near_tie)
    is_turned = Greater (unturned_area, tolerated_area)
    heading = Where (is_turned, fine_best, straight)
    {_fits("fit", "heading")}

    {_steps("fit", "fit_u_half", "fit_v_half")}
    is_present = Not (points_absent)
    present_ones = Cast <to = 7> (is_present)
    count = ReduceSum (present_ones, rows)
    {_weighed("fit_u")}
    {_weighed("fit_v")}
    is_across = Greater (fit_v_length, fit_u_length)
    mass_across = Sub (fit_u_mass, fit_v_mass)
    mass_along = Add (fit_u_mass, fit_v_mass)
    is_back_across = Less (mass_across, none)
    is_back_along = Less (mass_along, none)
    quarters_across = Where (is_back_across, three, one)
    quarters_along = Where (is_back_along, two, none)
    first_quarters = Where (is_across, quarters_across, quarters_along)

    turn_count = Constant <value_int: int = @turns> ()
    stride = Div (four, turn_count)
    further_quarters = Range (none, four, stride)
    all_quarters = Add (first_quarters, further_quarters)
    laps = Div (all_quarters, four)
    lap_quarters = Mul (laps, four)
    quarters_in_lap = Sub (all_quarters, lap_quarters)
    quarters = Squeeze (quarters_in_lap, rows)

    scale = Mul (fit_cosine, unit)
    ahead = Mul (fit_u_offsets, scale)
    left = Mul (fit_v_offsets, scale)
    behind = Neg (ahead)
    right = Neg (left)
    side_by_side = Concat <axis = 2>
        (ahead, left, z, right, ahead, z, behind, right, z, left, behind, z)
    marked = Where (points_absent, not_a_number, side_by_side)
    {constants(pose_shape=[0, 0, 4, 3])}
    by_point = Reshape (marked, pose_shape)
    by_pose = Transpose <perm = [0, 2, 1, 3]> (by_point)
    pose_rows = Unsqueeze (quarters, last_axis)
    poses = GatherND <batch_dims = 1> (by_pose, pose_rows)
    cloud_shape = Shape <start = 1> (points)
    shape = Concat <axis = 0> (any_batch, cloud_shape)
    aligned = Reshape (poses, shape)
}}
"""

declare(
    Schema(
        "AlignHeading",
        _BODY,
        "Tensor points, *, int turns",
        clouds=(0,),
        centres=True,
        gives_coordinates=True,
    )
)
