"""What TensorRT and ONNX Runtime's CUDA provider share: moving tensors, and timing on the GPU."""

import math
import statistics
import sys
import threading
import time
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from edge3d.backends import cuda
from edge3d.backends.base import TIMED_RUNS, DeviceTimes, Feeds, Runner
from edge3d.backends.cuda.padding import Padding, fill
from edge3d.errors import Error
from edge3d.manifest import Manifest, Port

_ALIGNMENT = 256  # TensorRT's, for every tensor.


class DeviceTensor(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class CudaRunner(Runner):
    """Calls take turns, since they share buffers and one execution context."""

    replays = False  # Whether it gains from shapes and addresses that stay the same.
    uses_cuda_graph = False

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.device_name = cuda.device_name()
        self.device = cuda.call("GetDevice")
        stream = cuda.call("StreamCreateWithFlags", cuda.runtime().cudaStreamNonBlocking)
        self.stream = cuda.owned(self, int(stream), "StreamDestroy")
        self._finished = self._new_event()  # The last call's work, on whichever stream it ran.
        self._produced = self._new_event()
        self._buffers: dict[tuple[str, bool], cuda.Memory] = {}
        self._paddings = {port.name: Padding(port, manifest) for port in manifest.inputs}
        self.lock = threading.Lock()

    @abstractmethod
    def enqueue(self, inputs: list[DeviceTensor], stream: int) -> list[DeviceTensor]:
        """Runs the network in `stream`'s order. The outputs last until the next call."""

    def buffer(self, name: str, size: int, *, pinned: bool = False) -> cuda.Memory:
        """Grows only, so that addresses settle and a captured graph stays valid."""
        memory = self._buffers.get((name, pinned))
        if memory is None or memory.size < size:
            self.wait_for_last_call()
            memory = self._buffers[name, pinned] = cuda.Memory(
                size + size // 4 * bool(memory), pinned=pinned
            )
        return memory

    def wait_for_last_call(self) -> None:
        cuda.call("EventSynchronize", self._finished)

    def begin(self, stream: int) -> None:
        cuda.call("SetDevice", self.device)
        cuda.call("StreamWaitEvent", stream, self._finished, 0)

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        with self.lock:
            self.begin(self.stream)
            outputs = self._download(self.enqueue(self.upload(feeds), self.stream))
            cuda.call("StreamSynchronize", self.stream)
            return [array.copy() for array in outputs]

    def upload(self, feeds: Feeds) -> list[DeviceTensor]:
        tensors = []
        for port in self.manifest.inputs:
            array = feeds[port.name]
            tensor = DeviceTensor(0, self._padded_shape(port, array.shape), port.dtype)
            pinned = self.buffer(port.name, tensor.size, pinned=True)
            fill(pinned.as_array(tensor.shape, port.dtype), array)
            tensors.append(self._copied(port, tensor._replace(address=pinned.address), self.stream))
        return tensors

    def _padded_shape(self, port: Port, shape: tuple[int, ...]) -> tuple[int, ...]:
        if not (self.replays and port.is_cloud):
            return shape
        most_rows = self.nearest_shape(port.name, [sys.maxsize] * len(shape))[1]
        return self._paddings[port.name].shape_for(shape, most_rows)

    def _copied_with_padding(
        self, port: Port, tensor: DeviceTensor, shape: tuple[int, ...], stream: int
    ) -> DeviceTensor:
        padded = tensor._replace(shape=shape)
        padded = padded._replace(address=self.buffer(port.name, padded.size).address)
        cuda.call("MemsetAsync", padded.address, 0xFF, padded.size, stream)  # A NaN.
        pitch, width = (x.size // shape[0] for x in (padded, tensor))
        cuda.copy_rows(padded.address, pitch, tensor.address, width, shape[0], stream)
        return padded

    def _copied(self, port: Port, tensor: DeviceTensor, stream: int) -> DeviceTensor:
        address = self.buffer(port.name, tensor.size).address
        cuda.copy(address, tensor.address, tensor.size, stream)
        return tensor._replace(address=address)

    def _download(self, tensors: list[DeviceTensor]) -> list[np.ndarray]:
        arrays = []
        for port, tensor in zip(self.manifest.outputs, tensors, strict=True):
            pinned = self.buffer(port.name, tensor.size, pinned=True)
            cuda.copy(pinned.address, tensor.address, tensor.size, self.stream)
            arrays.append(pinned.as_array(tensor.shape, tensor.dtype))
        return arrays

    def run_on_device(self, feeds: Mapping[str, Any], stream: int | None) -> list[Any]:
        first = next(iter(feeds.values()))
        torch = sys.modules["torch"] if getattr(first, "is_cuda", False) else None
        must_wait = stream is None and not torch
        if stream is None:
            stream = (
                torch.cuda.current_stream(first.device).cuda_stream if torch else cuda.LEGACY_STREAM
            )
        with self.lock:
            self.begin(stream)
            inputs = [self._read(port, feeds[port.name], stream) for port in self.manifest.inputs]
            results = []
            for tensor in self.enqueue(inputs, stream):
                result: Any = (
                    first.new_empty(tensor.shape, dtype=getattr(torch, tensor.dtype))
                    if torch
                    else cuda.DeviceArray(tensor.shape, tensor.dtype)
                )
                cuda.copy(
                    result.__cuda_array_interface__["data"][0], tensor.address, tensor.size, stream
                )
                results.append(result)
            cuda.call("EventRecord", self._finished, stream)
        if must_wait:
            cuda.call("StreamSynchronize", stream)
        return results

    def _read(self, port: Port, value: Any, stream: int) -> DeviceTensor:
        interface = getattr(
            value.detach() if hasattr(value, "detach") else value, "__cuda_array_interface__", None
        )
        if interface is None:
            raise Error(
                f"{port.name} is not in GPU memory, though another input is. Move it there."
            )
        dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
        port.check_device_input(dtype.name, shape)
        dense = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        strides = zip(shape, interface.get("strides") or dense, dense, strict=True)
        if any(size > 1 and given != wanted for size, given, wanted in strides):
            raise Error(f"{port.name} must be contiguous in GPU memory. Pass a contiguous copy.")
        if producer := interface.get("stream"):
            cuda.call("EventRecord", self._produced, producer)
            cuda.call("StreamWaitEvent", stream, self._produced, 0)
        tensor = DeviceTensor(interface["data"][0], shape, port.dtype)
        if (padded := self._padded_shape(port, shape)) != shape:
            return self._copied_with_padding(port, tensor, padded, stream)
        return self._copied(port, tensor, stream) if tensor.address % _ALIGNMENT else tensor

    def device_times(self, feeds: Feeds) -> DeviceTimes:
        events = [self._new_event() for _ in range(4)]
        samples = []
        with self.lock:
            self.begin(self.stream)
            for _ in range(TIMED_RUNS):
                cuda.call("EventRecord", events[0], self.stream)
                inputs = self.upload(feeds)
                cuda.call("EventRecord", events[1], self.stream)
                started = time.perf_counter()
                outputs = self.enqueue(inputs, self.stream)
                enqueue = time.perf_counter() - started
                cuda.call("EventRecord", events[2], self.stream)
                self._download(outputs)
                cuda.call("EventRecord", events[3], self.stream)
                cuda.call("StreamSynchronize", self.stream)
                spans = [cuda.call("EventElapsedTime", *events[i : i + 2]) / 1e3 for i in range(3)]
                samples.append([enqueue, *spans])
        enqueue, h2d, compute, d2h = map(statistics.median, zip(*samples, strict=True))
        return DeviceTimes(enqueue, h2d, compute, d2h, self.uses_cuda_graph)

    def _new_event(self) -> Any:
        return cuda.owned(self, cuda.call("EventCreate"), "EventDestroy")
