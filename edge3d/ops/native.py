"""The compiled operator library, through its C API (plugins/hosts/c_api/edge3d_ops.h)."""

import ctypes
import functools
import itertools
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge3d.errors import Error

Attributes = Mapping[str, int | float | list[int] | list[float]]

_LIBRARIES = {"onnxruntime": "libedge3d_ops.so", "tensorrt": "libedge3d_tensorrt.so"}
_REMEDIES = {
    "onnxruntime": "Install edge3d with pip, which compiles it.",
    "tensorrt": "It needs nvcc and NvInfer.h when edge3d is installed: put nvcc on the PATH, set "
    "TensorRT_ROOT to a folder whose include/ holds TensorRT's headers, and reinstall edge3d.",
}

_TENSOR = struct.Struct("ii8q")
_RULE, _EXTENT = struct.Struct("ii256s"), struct.Struct("iiqqq")
_MAX_RANK = 8
_DTYPES = {1: "float32", 6: "int32", 7: "int64"}
_TYPE_CODES = {name: code for code, name in _DTYPES.items()}


def library_path(host: str) -> str:
    """The plugin library that `host`, "onnxruntime" or "tensorrt", must load to run an engine."""
    if host not in _LIBRARIES:
        raise Error(f"there is no library for {host!r}. Choose onnxruntime or tensorrt.")
    return _find(_LIBRARIES[host], f"edge3d's {host} library was not compiled. {_REMEDIES[host]}")


def _find(file_name: str, message: str) -> str:
    # An editable install keeps compiled files apart from the sources.
    for folder in sys.modules["edge3d"].__path__:
        path = Path(folder, "lib", file_name)
        if path.is_file():
            return str(path)
    raise Error(message)


@functools.cache
def _library() -> ctypes.CDLL:
    return _open(library_path("onnxruntime"))


@functools.cache
def _training_library() -> ctypes.CDLL:
    """The same API over plugins/training, which only training loads."""
    remedy = _REMEDIES["onnxruntime"]
    library = _open(_find("libedge3d_training.so", f"edge3d has no training kernels. {remedy}"))
    _check(library.edge3d_select_isa(active_isa().encode()))
    return library


def _select_isa(name: str) -> None:
    _check(_library().edge3d_select_isa(name.encode()))
    if _training_library.cache_info().currsize:
        _check(_training_library().edge3d_select_isa(name.encode()))


def _open(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    pointer, text, integer = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int
    for name, result, arguments in [
        ("create", text, [text, text, pointer]),
        ("destroy", None, [pointer]),
        ("output_count", integer, [pointer]),
        ("output_rule", None, [pointer, integer, pointer]),
        ("infer", text, [pointer, pointer, integer, pointer, pointer]),
        ("run_cpu", text, [pointer, pointer, integer, pointer, integer]),
        ("run_cuda", text, [pointer, pointer, integer, pointer, pointer, pointer]),
        ("supported_isa", text, [integer]),
        ("active_isa", text, [pointer]),
        ("select_isa", text, [text]),
        ("select_variant", text, [text]),
    ]:
        function = getattr(library, f"edge3d_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def _check(message: bytes | None, subject: str = "") -> None:
    if message is not None:
        raise Error(f"{subject}{': ' if subject else ''}{message.decode()}")


class ObjectCheck:
    """Why a network of centred objects cannot make sense of float32 clouds [B, N, 3], if so.

    It runs on every frame, so it keeps the GIL and leaves ctypes nothing to convert.
    """

    def __init__(self, grid_side: float) -> None:
        self._function = ctypes.PyDLL(_library()._name).edge3d_check_objects
        self._function.restype = ctypes.c_char_p
        self._grid_side = ctypes.c_float(grid_side)

    def fault_in(self, clouds: Any) -> bytes | None:
        batch, count, _ = clouds.shape
        try:
            data = ctypes.byref(ctypes.c_char.from_buffer(clouds))
        except (TypeError, ValueError):  # Read-only, or not contiguous.
            return self.fault_in(clouds.copy())
        return self._function(data, batch, count, self._grid_side)


def has_cuda() -> bool:
    """Whether the library holds CUDA kernels. It says nothing about a GPU."""
    return bool(_library().edge3d_has_cuda())


def supported_isas() -> list[str]:
    """The instruction sets that this processor runs, slowest first."""
    names = map(_library().edge3d_supported_isa, itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def active_isa() -> str:
    name = ctypes.c_char_p()
    _check(_library().edge3d_active_isa(ctypes.byref(name)))
    return (name.value or b"").decode()


@contextmanager
def forced_isa(name: str) -> Iterator[None]:
    """Runs every CPU kernel in the process on one instruction set."""
    before = active_isa()
    _select_isa(name)
    try:
        yield
    finally:
        _select_isa(before)


@contextmanager
def forced_variant(name: str) -> Iterator[None]:
    """Runs every operator in the process on its kernel for "small" or for "large" inputs."""
    _check(_library().edge3d_select_variant(name.encode()))
    try:
        yield
    finally:
        _library().edge3d_select_variant(b"auto")


class Spec(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


class Extent(NamedTuple):
    """One axis of an output: (an input's axis + add) // divide * factor, or `add` if `input` is
    negative."""

    input: int
    axis: int
    add: int
    divide: int
    factor: int

    @property
    def is_copy(self) -> bool:
        """Whether it is the input's own size."""
        return (self.add, self.divide, self.factor) == (0, 1, 1)

    def size(self, shapes: Sequence[Sequence[Any]]) -> Any:
        if self.input < 0:
            return self.add
        size = shapes[self.input][self.axis]
        return size if self.is_copy else (size + self.add) // self.divide * self.factor


class OutputRule(NamedTuple):
    dtype: str
    extents: tuple[Extent, ...]

    def spec(self, shapes: Sequence[Sequence[Any]]) -> Spec:
        """From the inputs' shapes, whose sizes may be a tracer's symbols."""
        return Spec(self.dtype, tuple(extent.size(shapes) for extent in self.extents))


class Signature(NamedTuple):
    outputs: tuple[Spec, ...]
    workspace_bytes: int  # On a GPU.


def format_attributes(attributes: Attributes) -> str:
    text = ""
    for name, value in attributes.items():
        text += f" {name}={','.join(map(str, value)) if isinstance(value, list) else value}"
    return text


def pack_tensors(specs: Sequence[Spec]) -> bytes:
    """An array of edge3d_tensor."""
    return b"".join(
        _TENSOR.pack(_TYPE_CODES.get(dtype, 0), len(shape), *(*shape, *[0] * _MAX_RANK)[:_MAX_RANK])
        for dtype, shape in specs
    )


def unpack_tensors(packed: bytes) -> tuple[Spec, ...]:
    return tuple(
        Spec(_DTYPES[code], tuple(shape[:rank]))
        for code, rank, *shape in _TENSOR.iter_unpack(packed)
    )


class _Call(NamedTuple):
    """What stays the same while a kernel's input shapes do."""

    inputs: Sequence[tuple[Any, Any]]
    packed_inputs: bytes
    signature: Signature


class Kernel:
    """One operator with its attributes. Get it from `kernel`."""

    def __init__(self, name: str, attributes: str, training: bool = False) -> None:
        self.name = name
        self._library = _training_library() if training else _library()
        self._handle = ctypes.c_void_p()
        handle = ctypes.byref(self._handle)
        _check(self._library.edge3d_create(name.encode(), attributes.encode(), handle), name)
        self._last_call: _Call | None = None

    def __del__(self) -> None:
        if handle := getattr(self, "_handle", None):
            self._library.edge3d_destroy(handle)

    @functools.cached_property
    def output_rules(self) -> list[OutputRule]:
        rules, packed = [], ctypes.create_string_buffer(_RULE.size)
        for index in range(self._library.edge3d_output_count(self._handle)):
            self._library.edge3d_output_rule(self._handle, index, packed)
            code, rank, extents = _RULE.unpack(packed.raw)
            axes = itertools.starmap(Extent, _EXTENT.iter_unpack(extents[: rank * _EXTENT.size]))
            rules.append(OutputRule(_DTYPES[code], tuple(axes)))
        return rules

    def infer(self, inputs: Sequence[Spec]) -> Signature:
        return self._call_for(inputs).signature

    def _call_for(self, inputs: Sequence[tuple[Any, Any]]) -> _Call:
        """From each input's dtype, of NumPy or of torch, and shape."""
        call = self._last_call
        if call is not None and call.inputs == inputs:
            return call
        packed = pack_tensors([Spec(str(dtype).removeprefix("torch."), x) for dtype, x in inputs])
        count = len(self.output_rules)
        outputs, workspace = ctypes.create_string_buffer(_TENSOR.size * count), ctypes.c_size_t()
        message = self._library.edge3d_infer(
            self._handle, packed, len(inputs), outputs, ctypes.byref(workspace)
        )
        _check(message, self.name)
        call = self._last_call = _Call(
            inputs, packed, Signature(unpack_tensors(outputs.raw), workspace.value)
        )
        return call

    def run_numpy(self, *inputs: np.ndarray, threads: int = 1) -> list[np.ndarray]:
        arrays = [np.ascontiguousarray(array) for array in inputs]
        call = self._call_for([(array.dtype, array.shape) for array in arrays])
        outputs = [np.empty(shape, dtype) for dtype, shape in call.signature.outputs]
        self._run(self._library.edge3d_run_cpu, call, [*map(_address, arrays + outputs)], threads)
        return outputs

    def run_torch(self, *inputs: Any) -> list[Any]:
        """Runs where the tensors are: on torch's threads, or on its current CUDA stream."""
        import torch

        device = inputs[0].device
        if device.type not in ("cpu", "cuda") or any(x.device != device for x in inputs):
            raise Error(f"{self.name}: move all inputs to the CPU, or to one CUDA device.")
        tensors = [tensor.contiguous() for tensor in inputs]
        call = self._call_for([(tensor.dtype, tensor.shape) for tensor in tensors])
        outputs = [
            torch.empty(shape, dtype=getattr(torch, dtype), device=device)
            for dtype, shape in call.signature.outputs
        ]
        addresses = [tensor.data_ptr() for tensor in tensors + outputs]
        if device.type == "cpu":
            self._run(self._library.edge3d_run_cpu, call, addresses, torch.get_num_threads())
            return outputs
        with torch.cuda.device(device):
            workspace = torch.empty(
                call.signature.workspace_bytes, dtype=torch.uint8, device=device
            )
            stream = torch.cuda.current_stream().cuda_stream
            self._run(self._library.edge3d_run_cuda, call, addresses, workspace.data_ptr(), stream)
        return outputs

    def _run(self, function: Any, call: _Call, addresses: list[int], *device: int) -> None:
        buffers = struct.pack("P" * len(addresses), *addresses)
        if message := function(
            self._handle, call.packed_inputs, len(call.inputs), buffers, *device
        ):
            _check(message, self.name)


def _address(array: Any) -> int:
    try:  # A third of the time that `ctypes.data` takes, which matters beside a small kernel.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):  # Read-only, or empty.
        return array.ctypes.data


_cached_kernel = functools.lru_cache(maxsize=256)(Kernel)


def kernel(name: str, attributes: Attributes, training: bool = False) -> Kernel:
    """With `training`, one of plugins/training instead of plugins/ops."""
    return _cached_kernel(name, format_attributes(attributes), training)
