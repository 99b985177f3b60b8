"""What the operators on boxes share. See plugins/core/boxes.h."""

from typing import Any

import numpy as np

from edge3d.ops.body_parts import constants
from edge3d.ops.dispatch import as_float32, is_tensor


def with_headings(boxes: Any) -> tuple[Any, Any]:
    """Libraries round sines differently, so an operator is handed each yaw's cosine and sine."""
    boxes = as_float32("boxes", boxes, 7)
    yaw = boxes[..., 6:]
    if not is_tensor(boxes):
        with np.errstate(invalid="ignore"):
            return boxes, np.concatenate([np.cos(yaw), np.sin(yaw)], 2)
    import torch

    return boxes, torch.cat([yaw.cos(), yaw.sin()], 2)


def containing(points: str) -> str:
    """From `boxes`, `headings` and the attribute margin, defines [B, boxes, points] of each:
    `along`, `across` and `up`, which are the points in each box's frame, and `inside`."""
    return f"""
        {constants(box_fields=[1, 1, 1, 3, 1], box_half=0.5)}
        box_x, box_y, box_z, box_sizes, box_yaw = Split <axis = 2> (boxes, box_fields)
        box_cos, box_sin = Split <axis = 2, num_outputs = 2> (headings)
        box_margin = Constant <value_float: float = @margin> ()
        box_halves = Mul (box_sizes, box_half)
        box_reach = Add (box_halves, box_margin)
        reach_along, reach_across, reach_up = Split <axis = 2, num_outputs = 3> (box_reach)

        point_rows = Transpose <perm = [0, 2, 1]> ({points})
        point_x, point_y, point_z = Split <axis = 1, num_outputs = 3> (point_rows)
        dx = Sub (point_x, box_x)
        dy = Sub (point_y, box_y)
        up = Sub (point_z, box_z)
        dx_cos = Mul (dx, box_cos)
        dy_sin = Mul (dy, box_sin)
        along = Add (dx_cos, dy_sin)
        dy_cos = Mul (dy, box_cos)
        dx_sin = Mul (dx, box_sin)
        across = Sub (dy_cos, dx_sin)

        far_along = Abs (along)
        far_across = Abs (across)
        far_up = Abs (up)
        within_length = Less (far_along, reach_along)
        within_width = Less (far_across, reach_across)
        within_height = Less (far_up, reach_up)
        within_footprint = And (within_length, within_width)
        inside = And (within_footprint, within_height)
    """
