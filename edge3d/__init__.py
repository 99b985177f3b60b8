"""Fast, exact 3D recognition networks for robots and vehicles."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from edge3d.errors import Error

if TYPE_CHECKING:
    from edge3d import nn, ops
    from edge3d.compiler.build import build
    from edge3d.io import read_points
    from edge3d.io.frames import read_frames
    from edge3d.ops.native import library_path
    from edge3d.runtime.engine import Engine

# ONNX Runtime reads this as it starts. Otherwise it stores a device id and sends telemetry.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.4.0"
__all__ = ["Engine", "Error", "build", "library_path", "nn", "ops", "read_frames", "read_points"]

# Loaded on first use: a robot that only runs engines should not wait for ONNX or need torch.
_HOMES = {
    "Engine": "runtime.engine",
    "build": "compiler.build",
    "library_path": "ops.native",
    "read_frames": "io.frames",
    "read_points": "io",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"edge3d.{_HOMES[name]}"), name)
    if name in ("nn", "ops"):
        return import_module(f"edge3d.{name}")
    raise AttributeError(f"module 'edge3d' has no attribute {name!r}")
