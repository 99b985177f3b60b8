"""Its plan is a program, the manifest, and the CRC-32 of both."""

import binascii
from pathlib import Path
from typing import TYPE_CHECKING

from edge3d.backends.base import Backend, Runner, ShapeRange
from edge3d.backends.native.runner import NativeRunner
from edge3d.errors import Error
from edge3d.manifest import Manifest

if TYPE_CHECKING:
    import onnx_ir as ir

MAGIC = b"edge3d-native\n"


def _checksum(body: bytes | memoryview) -> bytes:
    return binascii.crc32(body).to_bytes(4, "little")


class Native(Backend):
    name = "native"

    def obstacle(self) -> str | None:
        return None

    def versions(self) -> dict[str, str]:
        return {}

    def build(self, model: "ir.Model", manifest: Manifest, shapes: ShapeRange) -> bytes:
        from edge3d.backends.native.plan import program_of

        body = program_of(model.graph) + manifest.to_text().encode()
        return body + _checksum(body)

    def check_whole(self, plan: bytes, path: Path) -> None:
        if plan[-4:] != _checksum(memoryview(plan)[:-4]):
            raise Error(f"{path} is damaged: its checksum is wrong. Copy or build it again.")

    def load(self, plan: bytes, manifest: Manifest, threads: int) -> Runner:
        return NativeRunner(plan, manifest, threads)


BACKEND = Native()
