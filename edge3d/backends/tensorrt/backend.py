"""The TensorRT back end. Its plan is TensorRT's own, so trtexec and plain TensorRT load it."""

import hashlib
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from edge3d.backends import cuda
from edge3d.backends.base import Backend, ShapeRange, release
from edge3d.backends.tensorrt.library import api, load_plugins, logger
from edge3d.errors import Error
from edge3d.files import read_bytes, write_bytes
from edge3d.manifest import Manifest
from edge3d.ops import native

if TYPE_CHECKING:
    import onnx_ir as ir

    from edge3d.backends.tensorrt.runner import TensorRtRunner

_OLDEST = (10, 3)


def _checksum_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def _register_plugins() -> None:
    api().init_libnvinfer_plugins(logger(), "")  # NVIDIA's own, which scatter reductions need.
    load_plugins(api(), native.library_path("tensorrt"))


def _spelt(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


class TensorRt(Backend):
    name = "tensorrt"

    def obstacle(self) -> str | None:
        if found := cuda.obstacle():
            return found
        try:
            version = api().__version__
            native.library_path("tensorrt")
        except Error as error:
            return str(error)
        if release(version) < _OLDEST:
            return f"TensorRT {version} is too old. Install 10.3 or later (JetPack 6.1 or later)"
        return None

    def versions(self) -> dict[str, str]:
        return {"tensorrt": api().__version__, "gpu": cuda.device_name()}

    def device_bytes_in_use(self) -> int | None:
        return cuda.bytes_in_use()

    def build(self, model: "ir.Model", manifest: Manifest, shapes: ShapeRange) -> bytes:
        from edge3d.backends.tensorrt.builder import build_plan

        _register_plugins()
        return build_plan(api(), logger(), model, manifest, shapes)

    def files_of(self, path: Path) -> list[Path]:
        return [path, _checksum_path(path)]

    def save(self, plan: bytes, path: Path) -> None:
        """While the plan is being replaced, the checksum file vouches for the old one too."""
        checksum = _checksum_path(path)
        line = f"{hashlib.sha256(plan).hexdigest()}  {path.name}\n".encode()
        if checksum.is_file():
            write_bytes(checksum, checksum.read_bytes() + line)
        write_bytes(path, plan)
        write_bytes(checksum, line)

    def check_whole(self, plan: bytes, path: Path) -> None:
        checksum = _checksum_path(path)
        if checksum.is_file() and hashlib.sha256(plan).hexdigest().encode() not in read_bytes(
            checksum
        ):
            raise Error(f"{path} does not match {checksum.name}. Copy both again, or rebuild it.")

    def load(self, plan: bytes, manifest: Manifest, threads: int) -> "TensorRtRunner":
        from edge3d.backends.tensorrt.runner import TensorRtRunner

        _register_plugins()
        runtime = api().Runtime(logger())
        engine = runtime.deserialize_cuda_engine(plan)
        if engine is None:
            built, here = manifest.versions, self.versions()
            raise Error(
                f"TensorRT {here['tensorrt']} on {here['gpu']} cannot load this plan, which was "
                f"built by TensorRT {built['tensorrt']} on {built['gpu']}. A plan is tied to both. "
                f"Rebuild it here: {manifest.build_command()}"
            )
        return TensorRtRunner(api(), runtime, engine, manifest)

    def advice(self, plan: bytes, path: Path) -> str:
        manifest = Manifest.find(plan, str(path))
        ranges = self.load(plan, manifest, 1).ranges
        free = {port.name: ranges[port.name] for port in manifest.inputs if port.is_dynamic}
        options = [f"--loadEngine={path}", f"--dynamicPlugins={native.library_path('tensorrt')}"]
        if free:  # Otherwise trtexec times a cloud of one point.
            usual = (f"{name}:{_spelt(shape)}" for name, (_, shape, _) in free.items())
            options.append(f"--shapes={','.join(usual)}")
        lines = [
            f"It takes {name} from {_spelt(low)} to {_spelt(high)}."
            for name, (low, _, high) in free.items()
        ]
        return "\n".join([*lines, f"To time it in trtexec: {shlex.join(['trtexec', *options])}"])


BACKEND = TensorRt()
