"""TensorRT's Python bindings, and edge3d's plugins in its registry."""

import functools
from typing import Any

from edge3d.errors import Error, import_extra

PLUGIN_NAMESPACE = "edge3d"
PLUGIN_VERSION = "1"
# A further output, only in a plan whose manifest is too long for the network's name.
MANIFEST_OUTPUT = "edge3d_manifest"


def api() -> Any:
    return import_extra("tensorrt", "tensorrt")


@functools.cache
def logger() -> Any:
    """TensorRT keeps the first logger that it is given for the whole process."""
    return api().Logger(api().Logger.ERROR)


def load_plugins(trt: Any, library: str) -> None:
    registry = trt.get_plugin_registry()

    def is_loaded() -> bool:
        return registry.get_creator("PackedConv", PLUGIN_VERSION, PLUGIN_NAMESPACE) is not None

    if not is_loaded():
        registry.load_library(library)  # Gives None on failure, but also on a second load.
    if not is_loaded():
        raise Error(f"TensorRT cannot load {library}. Reinstall edge3d on this machine.")
