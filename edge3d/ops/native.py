"""The compiled operator library, through its C API (plugins/hosts/c_api/edge3d_ops.h)."""

import ctypes
import functools
import itertools
import struct
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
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

# Each function's name, result and arguments.
_POINTER, _TEXT, _INT, _SIZE = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int, ctypes.c_size_t
_OPERATOR_CALLS: list[tuple[str, Any, list[Any]]] = [
    ("create", _TEXT, [_TEXT, _TEXT, _POINTER]),
    ("destroy", None, [_POINTER]),
    ("output_count", _INT, [_POINTER]),
    ("output_rule", None, [_POINTER, _INT, _POINTER]),
    ("infer", _TEXT, [_POINTER, _POINTER, _INT, _POINTER, _POINTER]),
    ("run_cpu", _TEXT, [_POINTER, _POINTER, _INT, _POINTER, _INT]),
    ("run_cuda", _TEXT, [_POINTER, _POINTER, _INT, _POINTER, _POINTER, _POINTER]),
    ("supported_isa", _TEXT, [_INT]),
    ("active_isa", _TEXT, [_POINTER]),
    ("select_isa", _TEXT, [_TEXT]),
    ("select_variant", _TEXT, [_TEXT]),
]
_ENGINE_CALLS: list[tuple[str, Any, list[Any]]] = [
    ("open_program", _TEXT, [_TEXT, _SIZE, _INT, _POINTER]),
    ("close_program", None, [_POINTER]),
    ("program_step", _TEXT, [_POINTER, _SIZE, _POINTER]),
    ("infer_program", _TEXT, [_POINTER, _TEXT, _POINTER, _SIZE]),
    ("run_program", _TEXT, [_POINTER, _TEXT, _POINTER]),
    ("narrow_clouds", _INT, [_POINTER, _INT, _INT, _INT, _POINTER]),
]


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
def engine_library() -> ctypes.CDLL:
    """The same library, with the functions that only an engine calls."""
    return _open(library_path("onnxruntime"), _ENGINE_CALLS)


@functools.cache
def _training_library() -> ctypes.CDLL:
    """The same API over plugins/training, which only training loads."""
    remedy = _REMEDIES["onnxruntime"]
    opened = _open(_find("libedge3d_training.so", f"edge3d has no training kernels. {remedy}"))
    check(opened.edge3d_select_isa(active_isa().encode()))
    return opened


def _select_isa(name: str) -> None:
    check(_library().edge3d_select_isa(name.encode()))
    if _training_library.cache_info().currsize:
        check(_training_library().edge3d_select_isa(name.encode()))


def _open(path: str, calls: list[tuple[str, Any, list[Any]]] = _OPERATOR_CALLS) -> ctypes.CDLL:
    opened = ctypes.CDLL(path)
    for name, result, arguments in calls:
        function = getattr(opened, f"edge3d_{name}")
        function.restype, function.argtypes = result, arguments
    return opened


def check(message: bytes | None, subject: str = "") -> None:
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
            data = ctypes.byref(_first_byte(clouds))
        except (TypeError, ValueError):  # Read-only, or not contiguous.
            return self.fault_in(clouds.copy())
        return self._function(data, batch, count, self._grid_side)


def narrowed(clouds: np.ndarray) -> np.ndarray | None:
    """Float64 clouds [B, N, 3 + fields] in float32, if a glance shows them near the origin."""
    clouds, result = np.ascontiguousarray(clouds), np.empty(clouds.shape, np.float32)
    source, target = addresses_of((clouds, result))
    return result if engine_library().edge3d_narrow_clouds(source, *clouds.shape, target) else None


def has_cuda() -> bool:
    """Whether the library holds CUDA kernels. It says nothing about a GPU."""
    return bool(_library().edge3d_has_cuda())


def supported_isas() -> list[str]:
    """The instruction sets that this processor runs, slowest first."""
    names = map(_library().edge3d_supported_isa, itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def active_isa() -> str:
    name = ctypes.c_char_p()
    check(_library().edge3d_active_isa(ctypes.byref(name)))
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
    check(_library().edge3d_select_variant(name.encode()))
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


def room_for_tensors(count: int) -> "ctypes.Array[ctypes.c_char]":
    return ctypes.create_string_buffer(_TENSOR.size * count)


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
    output_shapes: list[tuple[int, ...]]
    output_dtypes: list[np.dtype]
    pack_addresses: Callable[..., bytes]


class Kernel:
    """One operator with its attributes. Get it from `kernel`."""

    def __init__(self, name: str, attributes: str, training: bool = False) -> None:
        self.name = name
        self._library = _training_library() if training else _library()
        self._handle = ctypes.c_void_p()
        handle = ctypes.byref(self._handle)
        check(self._library.edge3d_create(name.encode(), attributes.encode(), handle), name)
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
        outputs, workspace = room_for_tensors(count), ctypes.c_size_t()
        message = self._library.edge3d_infer(
            self._handle, packed, len(inputs), outputs, ctypes.byref(workspace)
        )
        check(message, self.name)
        specs = unpack_tensors(outputs.raw)
        call = self._last_call = _Call(
            inputs,
            packed,
            Signature(specs, workspace.value),
            [spec.shape for spec in specs],
            [np.dtype(spec.dtype) for spec in specs],
            struct.Struct(f"{len(inputs) + count}P").pack,
        )
        return call

    def run_numpy(self, *inputs: np.ndarray, threads: int = 1) -> list[np.ndarray]:
        arrays, forms = [], []
        for array in inputs:
            arrays.append(array := np.ascontiguousarray(array))
            forms.append((array.dtype, array.shape))
        call = self._call_for(forms)
        arrays += map(np.empty, call.output_shapes, call.output_dtypes)
        buffers = call.pack_addresses(*addresses_of(arrays))
        if message := self._library.edge3d_run_cpu(
            self._handle, call.packed_inputs, len(inputs), buffers, threads
        ):
            check(message, self.name)
        return arrays[len(inputs) :]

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
        buffers = call.pack_addresses(*addresses)
        if message := function(
            self._handle, call.packed_inputs, len(call.inputs), buffers, *device
        ):
            check(message, self.name)


_first_byte = ctypes.c_char.from_buffer


def addresses_of(arrays: Sequence[Any]) -> list[int]:
    try:  # A quarter of the time that `ctypes.data` takes, which matters beside a small kernel.
        return [*map(ctypes.addressof, map(_first_byte, arrays))]
    except (TypeError, ValueError):  # Read-only, or empty.
        return [array.ctypes.data for array in arrays]


_cached_kernel = functools.lru_cache(maxsize=256)(Kernel)


def kernel(name: str, attributes: Attributes, training: bool = False) -> Kernel:
    """With `training`, one of plugins/training instead of plugins/ops."""
    return _cached_kernel(name, format_attributes(attributes), training)
