"""Torch models to edge3d's portable ONNX."""

from edge3d.errors import import_extra

import_extra("torch", "train")

from edge3d_export import pointnet2_ops  # noqa: E402
from edge3d_export.exporter import export  # noqa: E402

__all__ = ["export", "pointnet2_ops"]
