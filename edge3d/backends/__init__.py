"""The back ends. Each builds a lowered graph into a plan and runs it."""

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING

from edge3d.errors import Error

if TYPE_CHECKING:
    from edge3d.backends.base import Backend

# By name, in the order that "auto" tries them.
_MODULES = {
    "tensorrt": "tensorrt.backend",
    "onnxruntime-cuda": "onnxruntime.cuda",
    "torch": "torch.backend",
    "native": "native.backend",
    "onnxruntime": "onnxruntime.cpu",
}
NAMES = tuple(_MODULES)
CPU_NAMES = ("native", "onnxruntime")
GPU_NAMES = tuple(name for name in NAMES if name not in CPU_NAMES)


def named(name: str) -> "Backend":
    if name not in NAMES:
        raise Error(f"there is no back end {name!r}. Choose auto or one of: {', '.join(NAMES)}.")
    return import_module(f"edge3d.backends.{_MODULES[name]}").BACKEND


def candidates(name: str, *, is_binary: bool = False) -> Iterator["Backend"]:
    """For "auto", those that work here, best first. One asked for by name never falls back.

    Only a 1-bit engine is offered the native one, which has few float layers.
    """
    if name != "auto":
        return iter([choose(name)])
    names = [x for x in NAMES if is_binary or x != "native"]
    return (backend for backend in map(named, names) if not backend.obstacle_to_auto())


def choose(name: str) -> "Backend":
    if name == "auto":
        return next(candidates(name))
    backend = named(name)
    if obstacle := backend.obstacle():
        raise Error(
            f"the {name} back end cannot run here: {obstacle.rstrip('.')}. "
            "Or choose another --backend."
        )
    return backend
