"""For a GPU with PyTorch but no TensorRT: edge3d's kernels, with cuDNN and cuBLAS for the rest.

Without a GPU it runs on CPU tensors, with torch's own thread count.
"""

from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING

from edge3d.backends import cuda
from edge3d.backends.base import Runner, ShapeRange, release
from edge3d.backends.onnx_plan import OnnxPlanBackend
from edge3d.manifest import Manifest

if TYPE_CHECKING:
    import onnx_ir as ir


class Torch(OnnxPlanBackend):
    name = "torch"

    def obstacle(self) -> str | None:
        if not find_spec("torch"):
            return "torch is not installed. Run: pip install torch"
        is_recent = release(version("torch")) >= (2, 9)  # For its switches of TF32.
        return None if is_recent else f"torch {version('torch')} is too old. Install 2.9 or later"

    def obstacle_to_auto(self) -> str | None:
        """On a CPU, ONNX Runtime is the faster."""
        if found := cuda.driver_obstacle() or self.obstacle():
            return found
        import torch

        return None if torch.cuda.is_available() else "this torch was built without CUDA"

    def versions(self) -> dict[str, str]:
        return {"torch": version("torch")}

    def device_bytes_in_use(self) -> int | None:
        import torch

        return None if self.obstacle_to_auto() else torch.cuda.max_memory_allocated()

    def build(self, model: "ir.Model", manifest: Manifest, shapes: ShapeRange) -> bytes:
        from edge3d.backends.torch.program import check_supported

        check_supported(model.graph)
        return super().build(model, manifest, shapes)

    def load(self, plan: bytes, manifest: Manifest, threads: int) -> Runner:
        from edge3d.backends.torch.cuda_runner import TorchCudaRunner
        from edge3d.backends.torch.runner import TorchRunner

        return (TorchRunner if self.obstacle_to_auto() else TorchCudaRunner)(plan, manifest)


BACKEND = Torch()
