"""Lets research code run here: on the CPU whatever device it names, and on any point count."""

from collections.abc import Callable
from typing import Any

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


class PortableCalls(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if function is Tensor.cuda:
            return args[0]
        if str(kwargs.get("device")).startswith("cuda"):
            kwargs["device"] = "cpu"
        if function is Tensor.to:
            args = [
                "cpu" if isinstance(x, str | torch.device) and str(x).startswith("cuda") else x
                for x in args
            ]
        if function in _ADAPTIVE_POOLS and args[1:] == (1,) and not kwargs.get("return_indices"):
            return _ADAPTIVE_POOLS[function](args[0], -1, keepdim=True)
        name = getattr(function, "__name__", "")
        if name in _POOLS and args and _spans_last_axis(*args, **kwargs):
            return _POOLS[name](args[0], -1, keepdim=True)
        return function(*args, **kwargs)


def _spans_last_axis(
    x: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, *_: Any, **__: Any
) -> bool:
    """Whether a pool's one window is the axis itself, at whatever size that has."""
    window = kernel_size[0] if isinstance(kernel_size, tuple | list) else kernel_size
    is_traced_size = isinstance(window, torch.SymInt)
    return is_traced_size and padding in (0, (0,)) and statically_known_true(window == x.shape[-1])
