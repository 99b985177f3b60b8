"""Operators on NumPy arrays and on torch tensors, CPU or CUDA. They return the kind they get."""

import sys
from importlib import import_module

from edge3d.ops.ball_query import ball_query
from edge3d.ops.birds_eye import birds_eye
from edge3d.ops.fps import downsample, fps, sample
from edge3d.ops.interpolate import interpolate
from edge3d.ops.knn import knn
from edge3d.ops.normalize import normalize
from edge3d.ops.voxelize import voxelize

__all__ = [
    "ball_query",
    "birds_eye",
    "downsample",
    "fps",
    "interpolate",
    "knn",
    "normalize",
    "sample",
    "voxelize",
]

# The portable operators that a kernel of the same name runs as they stand.
KERNEL_SCHEMAS = {
    schema.name: schema
    for function in (ball_query, birds_eye, fps, interpolate, knn, normalize, voxelize)
    for schema in import_module(function.__module__).SCHEMAS
}

# torch.compile cannot register operators while it traces, so they must be there before.
if "torch" in sys.modules:
    import_module("edge3d.ops.torch_ops")
