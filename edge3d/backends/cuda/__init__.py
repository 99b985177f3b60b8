"""The CUDA runtime, through NVIDIA's cuda-python."""

import ctypes
import functools
import math
import weakref
from typing import Any

import numpy as np

from edge3d.errors import Error, import_extra
from edge3d.ops import native

LEGACY_STREAM = 0
_REMEDIES = {
    "cudaErrorInsufficientDriver": "CUDA 13's packages need driver 580. With an older one, install "
    "'cuda-bindings<13', and tensorrt-cu12 in place of tensorrt"
}


@functools.cache
def runtime() -> Any:
    return import_extra("cuda.bindings.runtime", "gpu")


def call(name: str, *arguments: Any) -> Any:
    """Calls `cuda<name>`, checks its status and gives its result."""
    status, *results = getattr(runtime(), f"cuda{name}")(*arguments)
    if int(status):
        remedy = _REMEDIES.get(status.name, "Check the GPU with nvidia-smi")
        raise Error(f"cuda{name} failed with {status.name}. {remedy}.")
    return results[0] if len(results) == 1 else results


def driver_obstacle() -> str | None:
    """Why edge3d's kernels cannot run on a GPU here. It needs no Python package to find out."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver"
    if driver.cuInit(0):
        return "the NVIDIA driver finds no GPU"
    if not native.has_cuda():
        return "edge3d was compiled without CUDA. Put nvcc 12 or later on the PATH and reinstall it"
    return None


def obstacle() -> str | None:
    if found := driver_obstacle():
        return found
    try:
        call("GetDeviceCount")
    except Error as error:
        return str(error)
    return None


def _properties() -> Any:
    return call("GetDeviceProperties", call("GetDevice"))


def device_name() -> str:
    return _properties().name.split(b"\0")[0].decode()


def bytes_in_use() -> int | None:
    """None on a Jetson, whose GPU has no memory of its own: the figure would count all RAM."""
    if _properties().integrated:
        return None
    free, total = call("MemGetInfo")
    return total - free


def owned(owner: object, handle: Any, release: str) -> Any:
    """Releases `handle` along with `owner`. At exit the driver does it."""
    weakref.finalize(owner, getattr(runtime(), f"cuda{release}"), handle).atexit = False
    return handle


def copy(target: int, source: int, size: int, stream: int) -> None:
    call("MemcpyAsync", target, source, size, runtime().cudaMemcpyKind.cudaMemcpyDefault, stream)


def copy_rows(target: int, pitch: int, source: int, width: int, rows: int, stream: int) -> None:
    """From rows of `width` bytes that lie end to end, to rows that start `pitch` bytes apart."""
    kind = runtime().cudaMemcpyKind.cudaMemcpyDefault
    call("Memcpy2DAsync", target, pitch, source, width, width, rows, kind, stream)


class Memory:
    """On the device, or pinned on the host. Either is aligned to 256 bytes."""

    def __init__(self, size: int, *, pinned: bool = False) -> None:
        self.size = size
        address = int(call("MallocHost" if pinned else "Malloc", max(size, 1)))
        self.address = owned(self, address, "FreeHost" if pinned else "Free")

    def as_array(self, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        """Of pinned memory, and valid only while this object lives."""
        data: Any = (ctypes.c_char * self.size).from_address(self.address)
        return np.frombuffer(data, dtype, math.prod(shape)).reshape(shape)


class DeviceArray:
    """An engine's output in GPU memory. PyCUDA, CuPy and torch can wrap it without a copy."""

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._memory = Memory(math.prod(shape) * self.dtype.itemsize)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self._memory.address, False)
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "version": 3}

    def get(self) -> np.ndarray:
        """A copy on the host, once the device has finished its work."""
        array = np.empty(self.shape, self.dtype)
        call("DeviceSynchronize")
        copy(array.ctypes.data, self._memory.address, array.nbytes, LEGACY_STREAM)
        call("StreamSynchronize", LEGACY_STREAM)
        return array
