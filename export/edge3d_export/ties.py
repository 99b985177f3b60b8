"""Torch leaves ties, and an unsorted topk, in any order. This picks the one that ONNX has."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class LowestIndexWinsTies(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        stable: dict[str, Callable[..., Any]] = {
            "topk": _topk,
            "sort": _sort,
            "argsort": lambda *x, **y: _sort(*x, **y).indices,
        }
        return stable.get(getattr(function, "__name__", ""), function)(*args, **(kwargs or {}))


def _sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Any:
    return input.sort(dim=dim, descending=descending, stable=True)


def _topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    values, indices = (x.narrow(dim, 0, k) for x in _sort(input, dim, largest))
    return torch.return_types.topk((values, indices))
