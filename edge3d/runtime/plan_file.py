"""Reading engine.plan."""

from pathlib import Path

from edge3d import backends
from edge3d.backends.native.backend import MAGIC
from edge3d.backends.onnx_plan import has_checksum
from edge3d.files import StrPath, read_bytes
from edge3d.manifest import Manifest


def read_plan(path: StrPath) -> bytes:
    """The plan's bytes, once they are known to be whole."""
    plan = read_bytes(path)
    # Where it can be, the checksum is checked before the manifest is believed.
    known = "onnxruntime" if has_checksum(plan) else "native" if plan.startswith(MAGIC) else None
    backend = known or Manifest.find(plan, str(path)).backend
    backends.named(backend).check_whole(plan, Path(path))
    return plan
