"""Operators on NumPy arrays and on torch tensors, CPU or CUDA. They return the kind they get."""

import sys
from importlib import import_module

from edge3d.ops import binary_conv as binary_conv  # Importing a module declares its operators.
from edge3d.ops.align_heading import align_heading
from edge3d.ops.ball_query import ball_query
from edge3d.ops.birds_eye import birds_eye
from edge3d.ops.distinct_boxes import distinct_boxes
from edge3d.ops.drop_strays import drop_strays
from edge3d.ops.find_peaks import find_peaks
from edge3d.ops.fps import downsample, fps, sample
from edge3d.ops.interpolate import interpolate
from edge3d.ops.knn import knn
from edge3d.ops.normalize import normalize
from edge3d.ops.points_in_boxes import points_in_boxes
from edge3d.ops.repeat_first import fps_repeating_first
from edge3d.ops.voxelize import voxelize

__all__ = [
    "align_heading",
    "ball_query",
    "birds_eye",
    "distinct_boxes",
    "downsample",
    "drop_strays",
    "find_peaks",
    "fps",
    "fps_repeating_first",
    "interpolate",
    "knn",
    "normalize",
    "points_in_boxes",
    "sample",
    "voxelize",
]

# torch.compile cannot register operators while it traces, so they must be there before.
if sys.modules.get("torch"):
    import_module("edge3d.ops.torch_ops")
