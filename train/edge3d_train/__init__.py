"""Models, data sets and the training loop. `edge3d_train.data` works without torch."""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name in ("data", "models"):
        return import_module(f"edge3d_train.{name}")
    raise AttributeError(f"module 'edge3d_train' has no attribute {name!r}")
