"""Operators on NumPy arrays and on torch tensors, CPU or CUDA. They return the kind they get."""

from edge3d.ops.voxelize import SCHEMA as _VOXELIZE
from edge3d.ops.voxelize import voxelize

__all__ = ["voxelize"]

# The portable operators that a kernel of the same name runs as they stand.
KERNEL_SCHEMAS = {schema.name: schema for schema in (_VOXELIZE,)}
