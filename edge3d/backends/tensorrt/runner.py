"""Runs a TensorRT plan, as a CUDA graph while shapes and addresses stay the same."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from edge3d.backends import cuda
from edge3d.backends.base import TIMED_RUNS, Feeds, LayerTime
from edge3d.backends.cuda.runner import CudaRunner, DeviceTensor
from edge3d.backends.tensorrt.library import MANIFEST_OUTPUT
from edge3d.errors import Error
from edge3d.manifest import Manifest


class _Graph:
    def __init__(self, captured: Any) -> None:
        self.handle = cuda.owned(
            self, cuda.call("GraphInstantiate", captured, 0), "GraphExecDestroy"
        )


class TensorRtRunner(CudaRunner):
    replays = True

    def __init__(self, trt: Any, runtime: Any, engine: Any, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._trt, self._engine = trt, engine
        self._runtime = runtime  # It must outlive the engine.
        self._context = self._new_context()
        self.ranges: dict[str, Any] = {
            port.name: [tuple(shape) for shape in engine.get_tensor_profile_shape(port.name, 0)]
            if port.is_dynamic
            else [tuple(port.shape)] * 3
            for port in manifest.inputs
        }
        self._inputs: list[DeviceTensor] | None = None
        self._outputs: list[DeviceTensor] = []
        self._graph: _Graph | None = None
        self._can_capture = True

    def nearest_shape(self, name: str, shape: Sequence[int]) -> list[int]:
        smallest, _, largest = self.ranges[name]
        return [
            min(max(size, low), high)
            for size, low, high in zip(shape, smallest, largest, strict=True)
        ]

    def enqueue(self, inputs: list[DeviceTensor], stream: int) -> list[DeviceTensor]:
        # Capturing takes longer than a run, so it waits for a second call like the first. By then
        # TensorRT has also done the work that follows a change of shape, which cannot be captured.
        if inputs != self._inputs:
            self._inputs = self._graph = None
            self._outputs = self._bind(self._context, inputs)
            self._inputs = inputs
        elif self._graph is None and self._can_capture:
            self._graph = self._capture()
            self._can_capture = self._graph is not None
        self.uses_cuda_graph = self._graph is not None
        if self._graph:
            cuda.call("GraphLaunch", self._graph.handle, stream)
        else:
            _execute(self._context, stream)
        return self._outputs

    def _new_context(self) -> Any:
        context = self._engine.create_execution_context()
        if context is None:
            raise Error(
                "the GPU has no room for the engine. Free its memory, "
                "or build with lower --max-shapes."
            )
        return context

    def _bind(self, context: Any, inputs: list[DeviceTensor]) -> list[DeviceTensor]:
        self.wait_for_last_call()  # A context may not change while its work is in flight.
        for port, tensor in zip(self.manifest.inputs, inputs, strict=True):
            is_in_range = list(tensor.shape) == self.nearest_shape(port.name, tensor.shape)
            if not is_in_range or not context.set_input_shape(port.name, tensor.shape):
                low, _, high = ("x".join(map(str, shape)) for shape in self.ranges[port.name])
                raise Error(
                    f"the plan takes {port.name} from {low} to {high}, not {list(tensor.shape)}. "
                    "Build it with other --min-shapes or --max-shapes."
                )
            context.set_tensor_address(port.name, tensor.address)
        outputs = []
        for port in self.manifest.outputs:
            tensor = DeviceTensor(0, tuple(context.get_tensor_shape(port.name)), port.dtype)
            if min(tensor.shape, default=0) < 0:
                raise Error(
                    f"the size of {port.name} depends on the data. Build with another --backend."
                )
            outputs.append(tensor._replace(address=self.buffer(port.name, tensor.size).address))
            context.set_tensor_address(port.name, outputs[-1].address)
        if self._engine.num_io_tensors > len(inputs) + len(outputs):
            size = DeviceTensor(0, tuple(context.get_tensor_shape(MANIFEST_OUTPUT)), "int32").size
            context.set_tensor_address(MANIFEST_OUTPUT, self.buffer(MANIFEST_OUTPUT, size).address)
        return outputs

    def _capture(self) -> _Graph | None:
        """None for a network that cannot be captured, such as one with a loop."""
        self.wait_for_last_call()
        runtime = cuda.runtime()
        mode = runtime.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        cuda.call("StreamBeginCapture", self.stream, mode)
        succeeded = self._context.execute_async_v3(self.stream)
        status, captured = runtime.cudaStreamEndCapture(self.stream)
        if int(status):
            runtime.cudaGetLastError()
            return None
        try:
            return _Graph(captured) if succeeded else None
        finally:
            cuda.call("GraphDestroy", captured)

    def layer_times(self, feeds: Feeds) -> list[LayerTime]:
        """In a context of its own, because a profiler makes every later enqueue wait."""
        milliseconds = defaultdict(list)

        class Profiler(self._trt.IProfiler):  # type: ignore[name-defined]
            def report_layer_time(self, name: str, ms: float) -> None:
                milliseconds[name].append(ms)

        with self.lock:
            self.begin(self.stream)
            self._inputs = None  # The buffers may move.
            context, profiler = self._new_context(), Profiler()
            context.profiler = profiler
            self._bind(context, self.upload(feeds))
            for _ in range(TIMED_RUNS):
                _execute(context, self.stream)
                cuda.call("StreamSynchronize", self.stream)
        return [
            LayerTime(name, "", statistics.median(ms) / 1e3) for name, ms in milliseconds.items()
        ]


def _execute(context: Any, stream: int) -> None:
    if not context.execute_async_v3(stream):
        raise Error("TensorRT could not run the engine; its log is above. Check the input's shape.")
