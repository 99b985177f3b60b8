"""Torch models to edge3d's portable ONNX."""

from edge3d.errors import import_extra

import_extra("torch", "train")

from edge3d_export import extensions, pointnet2_ops  # noqa: E402
from edge3d_export.exporter import export  # noqa: E402

__all__ = ["export", "extensions", "pointnet2_ops"]
