"""Lets research code run here: on the CPU whatever device it names, and on any point count."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# A pool over the whole last axis would export with the example's point count as its window.
_ADAPTIVE_POOLS: dict[Any, Callable[..., Tensor]] = {
    functional.adaptive_max_pool1d: torch.amax,
    functional.adaptive_avg_pool1d: torch.mean,
}
_POOLS: dict[str, Callable[..., Tensor]] = {"max_pool1d": torch.amax, "avg_pool1d": torch.mean}


_CUDA_TENSORS = {
    "FloatTensor": torch.float32,
    "IntTensor": torch.int32,
    "LongTensor": torch.int64,
    "BoolTensor": torch.bool,
}
_DATA_OF = vars(torch._C.TensorBase)["data"].__get__
_PRIME = 2**31 - 1
_GOLDEN_STEP = 1_327_217_885  # That prime over the golden ratio.


class PortableCalls(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.has_shuffled = False
        self._patches = ExitStack()

    def __enter__(self) -> "PortableCalls":
        makers = {name: functools.partial(_tensor, x) for name, x in _CUDA_TENSORS.items()}
        self._patches.enter_context(mock.patch.dict(vars(torch.cuda), makers))
        return super().__enter__()

    def __exit__(self, *failure: Any) -> None:
        super().__exit__(*failure)
        self._patches.close()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if function is Tensor.cuda:
            return args[0]
        if function == _DATA_OF:  # The tracer would take it for a constant.
            return args[0].detach()
        if str(kwargs.get("device")).startswith("cuda"):
            kwargs["device"] = "cpu"
        if function is Tensor.to:
            args = [
                "cpu" if isinstance(x, str | torch.device) and str(x).startswith("cuda") else x
                for x in args
            ]
        if function is torch.randperm:
            self.has_shuffled = True
            return _fixed_shuffle(*args, **kwargs)
        if function in _ADAPTIVE_POOLS and args[1:] == (1,) and not kwargs.get("return_indices"):
            return _ADAPTIVE_POOLS[function](args[0], -1, keepdim=True)
        name = getattr(function, "__name__", "")
        if name == "squeeze" and _squeezes_nothing(*args, **kwargs):
            return args[0]
        if name in _POOLS and args and _spans_last_axis(*args, **kwargs):
            return _POOLS[name](args[0], -1, keepdim=True)
        return function(*args, **kwargs)


def _tensor(dtype: torch.dtype, *sizes: Any, device: Any = None) -> Tensor:
    """Like `torch.cuda.FloatTensor`, which takes either sizes or values."""
    if len(sizes) == 1 and not isinstance(sizes[0], int | torch.SymInt | torch.Size):
        return torch.as_tensor(sizes[0], dtype=dtype)
    return torch.zeros(*sizes or [0], dtype=dtype)


def _fixed_shuffle(n: int, *, dtype: torch.dtype = torch.int64, **_: Any) -> Tensor:
    """The same order every time. Any first part of it is spread evenly over the whole."""
    return (torch.arange(n) * _GOLDEN_STEP % _PRIME).argsort().to(dtype)


def _squeezes_nothing(input: Tensor, dim: Any = None) -> bool:
    """The exporter would squeeze a free axis whatever its size."""
    size = input.shape[dim] if isinstance(dim, int) and input.ndim else None
    return isinstance(size, torch.SymInt) and bool(size != 1)


def _spans_last_axis(
    x: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, *_: Any, **__: Any
) -> bool:
    """Whether a pool's one window is the axis itself, at whatever size that has."""
    window = kernel_size[0] if isinstance(kernel_size, tuple | list) else kernel_size
    is_traced_size = isinstance(window, torch.SymInt)
    return is_traced_size and padding in (0, (0,)) and statically_known_true(window == x.shape[-1])
