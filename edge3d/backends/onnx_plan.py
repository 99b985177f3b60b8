"""The plan of the ONNX Runtime and torch back ends: the lowered ONNX graph.

Its last field is a metadata entry with the SHA-256 of all the bytes before it, so the file is
checked before anything parses it.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from edge3d.backends.base import Backend, ShapeRange
from edge3d.errors import Error
from edge3d.manifest import Manifest

if TYPE_CHECKING:
    import onnx_ir as ir

# ModelProto.metadata_props {key: "edge3d.sha256", value: <64 hex digits>}, up to the digits.
_CHECKSUM_FIELD = b"\x72\x51\x0a\x0dedge3d.sha256\x12\x40"
_TRAILER_BYTES = len(_CHECKSUM_FIELD) + 64


def _trailer(body: bytes | memoryview) -> bytes:
    import hashlib  # It loads OpenSSL, which takes more memory than a native engine.

    return _CHECKSUM_FIELD + hashlib.sha256(body).hexdigest().encode()


def has_checksum(plan: bytes) -> bool:
    return plan[-_TRAILER_BYTES:].startswith(_CHECKSUM_FIELD)


class OnnxPlanBackend(Backend):
    def build(self, model: "ir.Model", manifest: Manifest, shapes: ShapeRange) -> bytes:
        from edge3d.graph.nodes import serialize

        model.metadata_props["edge3d.manifest"] = manifest.to_text()
        body = serialize(model)
        return body + _trailer(body)

    def check_whole(self, plan: bytes, path: Path) -> None:
        if plan[-_TRAILER_BYTES:] != _trailer(memoryview(plan)[:-_TRAILER_BYTES]):
            raise Error(f"{path} is damaged: its checksum is wrong. Copy or build it again.")
