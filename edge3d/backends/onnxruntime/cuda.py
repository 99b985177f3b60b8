"""ONNX Runtime with edge3d's custom operators, on its CUDA provider."""

import numpy as np
import onnxruntime

from edge3d.backends import cuda
from edge3d.backends.base import Feeds, LayerTime, Runner, release
from edge3d.backends.cuda.runner import CudaRunner, DeviceTensor
from edge3d.backends.onnx_plan import OnnxPlanBackend
from edge3d.backends.onnxruntime.cpu import open_session
from edge3d.errors import Error
from edge3d.manifest import Manifest

_PROVIDER = "CUDAExecutionProvider"


class OnnxRuntimeCudaRunner(CudaRunner):
    def __init__(self, plan: bytes, manifest: Manifest, threads: int) -> None:
        super().__init__(manifest)
        options = {
            "device_id": str(self.device),
            "user_compute_stream": str(self.stream),
            "use_tf32": "0",
        }
        self._session = open_session(plan, threads, [(_PROVIDER, options)])
        if _PROVIDER not in self._session.get_providers():
            raise Error(
                "ONNX Runtime's CUDA provider did not start. Install the CUDA and cuDNN versions "
                "that your onnxruntime-gpu needs."
            )
        self._outputs: list[onnxruntime.OrtValue] = []

    def enqueue(self, inputs: list[DeviceTensor], stream: int) -> list[DeviceTensor]:
        # The session has its own stream, and returns once that has drained.
        if stream != self.stream:
            cuda.call("StreamSynchronize", stream)
        binding = self._session.io_binding()
        for port, tensor in zip(self.manifest.inputs, inputs, strict=True):
            dtype = np.dtype(tensor.dtype).type
            binding.bind_input(port.name, "cuda", self.device, dtype, tensor.shape, tensor.address)
        for port in self.manifest.outputs:
            binding.bind_output(port.name, "cuda", self.device)
        self._session.run_with_iobinding(binding)
        self._outputs = binding.get_outputs()
        return [
            DeviceTensor(value.data_ptr(), tuple(value.shape()), port.dtype)
            for port, value in zip(self.manifest.outputs, self._outputs, strict=True)
        ]

    def layer_times(self, feeds: Feeds) -> list[LayerTime]:
        """None: ONNX Runtime's profiler times each launch, not the work that it starts."""
        return []


class OnnxRuntimeCuda(OnnxPlanBackend):
    name = "onnxruntime-cuda"

    def obstacle(self) -> str | None:
        if not cuda.driver_obstacle() and _PROVIDER not in onnxruntime.get_available_providers():
            return "this ONNX Runtime has no CUDA provider. Replace it with onnxruntime-gpu"
        if release(onnxruntime.__version__) < (1, 18):
            return "ONNX Runtime before 1.18 rounds float32 to TF32 on a GPU. Upgrade it"
        return cuda.obstacle()

    def versions(self) -> dict[str, str]:
        return {"onnxruntime": onnxruntime.__version__}

    def device_bytes_in_use(self) -> int | None:
        return cuda.bytes_in_use()

    def load(self, plan: bytes, manifest: Manifest, threads: int) -> Runner:
        return OnnxRuntimeCudaRunner(plan, manifest, threads)


BACKEND = OnnxRuntimeCuda()
