"""A stand-in CUDA runtime and TensorRT context over host memory, for the runners' own logic.

Every CUDA call first goes to NVIDIA's real bindings, which check its arguments' types and then fail
for want of a driver.
"""

import ctypes
import itertools
from collections import Counter
from types import SimpleNamespace

import numpy as np


def array_at(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class FakeCudaRuntime:
    def __init__(self, real):
        self._real, self._handles = real, itertools.count(0x1000)
        self.calls, self.memory, self.graphs = Counter(), {}, {}
        self.capturing = None

    def __getattr__(self, name):
        real = getattr(self._real, name)
        if isinstance(real, type | int):
            return real

        def call(*arguments):
            _, *blanks = real(*arguments)
            self.calls[name] += 1
            action = getattr(type(self), f"_{name.removeprefix('cuda')}", None)
            results = action(self, *arguments) if action else [next(self._handles) for _ in blanks]
            assert len(results) == len(blanks), name
            return (self._real.cudaError_t.cudaSuccess, *results)

        return call

    def _GetDevice(self):
        return [0]

    def _GetDeviceProperties(self, device):
        properties = self._real.cudaDeviceProp()
        properties.name = b"Fake GPU".ljust(256, b"\0")
        return [properties]

    def _Malloc(self, size):
        assert self.capturing is None
        block = np.full(size + 256, 0xA5, np.uint8)
        address = -(-block.ctypes.data // 256) * 256
        self.memory[address] = block
        return [address]

    def _Free(self, address):
        self.memory[address][...] = 0xFF  # Kept, so that a stale use gives a wrong result.
        return []

    _MallocHost, _FreeHost = _Malloc, _Free

    def _MemcpyAsync(self, target, source, size, kind, stream):
        ctypes.memmove(target, source, size)
        return []

    def _MemsetAsync(self, target, value, size, stream):
        ctypes.memset(target, value, size)
        return []

    def _Memcpy2DAsync(self, target, target_pitch, source, pitch, width, rows, kind, stream):
        for row in range(rows):
            ctypes.memmove(target + row * target_pitch, source + row * pitch, width)
        return []

    def _EventElapsedTime(self, start, end):
        return [2.0]

    def _StreamBeginCapture(self, stream, mode):
        self.capturing = []
        return []

    def _StreamEndCapture(self, stream):
        handle = next(self._handles)
        self.graphs[handle], self.capturing = self.capturing, None
        return [handle]

    def _GraphInstantiate(self, graph, flags):
        return [graph]

    def _GraphLaunch(self, graph, stream):
        for work in self.graphs[graph]:
            work()
        return []


class FakeTensorRtEngine:
    """Computes with a CPU engine. A captured run keeps the shapes and addresses that it had."""

    def __init__(self, cpu_engine, runtime, largest):
        self.cpu_engine, self.runtime, self.largest = cpu_engine, runtime, largest
        self.num_io_tensors = 2

    def get_tensor_profile_shape(self, name, profile):
        return [(1, 1, 3), (1, 500, 3), self.largest]

    def create_execution_context(self):
        context = SimpleNamespace(addresses={}, shape=None, profiler=None)

        def set_input_shape(name, shape):
            context.shape = shape
            return True

        def set_tensor_address(name, address):
            assert address % 256 == 0
            context.addresses[name] = address

        def execute_async_v3(stream):
            shape, addresses = context.shape, dict(context.addresses)

            def work():
                scores = self.cpu_engine(array_at(addresses["points"], shape, "float32"))
                array_at(addresses["scores"], scores.shape, "float32")[...] = scores

            if context.profiler:
                context.profiler.report_layer_time("everything", 3.0)
            work() if self.runtime.capturing is None else self.runtime.capturing.append(work)
            return True

        context.set_input_shape, context.set_tensor_address = set_input_shape, set_tensor_address
        context.get_tensor_shape = lambda name: (context.shape[0], len(self.cpu_engine.labels))
        context.execute_async_v3 = execute_async_v3
        return context


class FakeDeviceArray:
    def __init__(self, runtime, array, offset=0, **interface):
        (address,) = runtime._Malloc(array.nbytes + offset)
        array_at(address + offset, array.shape, array.dtype)[...] = array
        basics = {
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (address + offset, False),
        }
        self.__cuda_array_interface__ = basics | interface
