"""Sends an operator call to the kernels, to torch's tracer or to the ONNX exporter."""

import functools
import os
import sys
from typing import Any, TypeVar

import numpy as np

from edge3d.errors import Error, explained
from edge3d.ops import native

_FLOAT32 = np.dtype(np.float32)

Array = TypeVar("Array")  # A NumPy array or a torch tensor.


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def cast_to_float32(name: str, value: Any) -> Any:
    if is_tensor(value):
        return value.float()
    if type(value) is np.ndarray and value.dtype == _FLOAT32:
        return value
    with explained(f"{name} must be an array of numbers"), np.errstate(over="ignore"):
        return np.asarray(value, np.float32)


def as_float32(name: str, value: Any, width: int | None = 3) -> Any:
    """Checks that `value` is [batch, count, width], and casts it."""
    if type(value) is not np.ndarray or value.dtype is not _FLOAT32:
        value = cast_to_float32(name, value)
    if value.ndim != 3 or width not in (None, value.shape[2]):
        raise Error(
            f"{name} must have shape [batch, count, {width or 'width'}], not {list(value.shape)}. "
            f"For one cloud, pass {name}[None]."
        )
    return value


def as_count(name: str, value: Any) -> int:
    if not isinstance(value, (int, np.integer)) or value < 1:
        raise Error(f"{name} must be a positive whole number, not {value!r}.")
    return int(value)


def call(name: str, *inputs: Any, **attributes: Any) -> list[Any]:
    """Runs a portable operator. The outputs are of the inputs' kind."""
    for value in inputs:
        if type(value) is not np.ndarray:
            break
    else:
        return native.kernel(name, attributes).run_numpy(*inputs, threads=_core_count())
    if not all(map(is_tensor, inputs)):
        raise Error("the inputs mix NumPy arrays and torch tensors. Pass one kind.")
    from edge3d.ops import torch_ops

    return torch_ops.call(name, inputs, attributes)


@functools.cache
def _core_count() -> int:
    return len(os.sched_getaffinity(0))
