"""Swaps a model's own sampling and grouping functions for edge3d's, without editing its code.

A function is swapped only if it has a known name and, on every call that the model makes on the
example, gives what the replacement gives.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FunctionType
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from edge3d.errors import Error
from edge3d_export import point_helpers

_REPLACEMENTS: dict[str, Callable[..., Tensor]] = {
    name: function
    for name, function in vars(point_helpers).items()
    if isinstance(function, FunctionType) and function.__module__ == point_helpers.__name__
}
_LIBRARIES = ("torch", "numpy", "edge3d", "edge3d_export", "edge3d_train")
# Distances from a matrix product are inexact, and so put a few near ties in another order.
_LEAST_AGREEMENT = 0.98


@dataclass(frozen=True)
class Helper:
    """A function of the user's, and a module's globals that name it."""

    function: FunctionType
    name: str
    namespace: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.function.__module__}.{self.name}"


def find_helpers(model: nn.Module) -> list[Helper]:
    """Looks in the model's own source files, and in those of the functions that they import."""
    functions: list[Any] = [type(module).forward for module in model.modules()]
    namespaces: dict[int, dict[str, Any]] = {}
    while functions:
        item = functions.pop()
        namespace = vars(item) if inspect.ismodule(item) else getattr(item, "__globals__", None)
        if not isinstance(namespace, dict) or id(namespace) in namespaces:
            continue
        if namespace.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            namespaces[id(namespace)] = namespace
            functions += [
                x for x in namespace.values() if isinstance(x, FunctionType) or _holds_helpers(x)
            ]
    return [
        Helper(namespace[name], name, namespace)
        for namespace in namespaces.values()
        for name in _REPLACEMENTS
        if isinstance(namespace.get(name), FunctionType)
    ]


def _holds_helpers(value: object) -> bool:
    return inspect.ismodule(value) and not _REPLACEMENTS.keys().isdisjoint(vars(value))


class PortableCalls(TorchFunctionMode):
    """Lets research code run here: on the CPU whatever device it names, and on any point count."""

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
        if function in _GLOBAL_POOLS and args[1:] == (1,) and not kwargs.get("return_indices"):
            return _GLOBAL_POOLS[function](args[0], -1, keepdim=True)
        return function(*args, **kwargs)


# These would export with the example's point count as their window.
_GLOBAL_POOLS: dict[Any, Callable[..., Tensor]] = {
    functional.adaptive_max_pool1d: torch.amax,
    functional.adaptive_avg_pool1d: torch.mean,
}


class _FromFirstPoint(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        return result.zero_() if function is torch.randint else result


@contextmanager
def _patched(
    helpers: Sequence[Helper], stand_in: Callable[[Helper], Callable[..., Tensor]]
) -> Iterator[None]:
    with ExitStack() as stack:
        for helper in helpers:
            stack.enter_context(mock.patch.dict(helper.namespace, {helper.name: stand_in(helper)}))
        yield


def swapped(helpers: Sequence[Helper]) -> Any:
    """While this is open, the model calls edge3d's operators."""
    return _patched(helpers, _replacement_for)


def as_written(
    helpers: Sequence[Helper], on_call: Callable[[Helper, Any, Any, Tensor], None] | None = None
) -> Any:
    """While this is open, the model calls its own helpers, with FPS starting at the first point."""

    def stand_in(helper: Helper) -> Callable[..., Tensor]:
        def call(*args: Any, **kwargs: Any) -> Tensor:
            with _FromFirstPoint():
                result = helper.function(*args, **kwargs)
            if on_call:
                on_call(helper, args, kwargs, result)
            return result

        return call

    return _patched(helpers, stand_in)


def _replacement_for(helper: Helper) -> Callable[..., Tensor]:
    """Takes the arguments under the user's own names, with the user's own defaults."""
    replacement, signature = _REPLACEMENTS[helper.name], inspect.signature(helper.function)
    count = len(inspect.signature(replacement).parameters)

    def call(*args: Any, **kwargs: Any) -> Tensor:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return replacement(*list(bound.arguments.values())[:count])

    return call


def check_helpers(helpers: Sequence[Helper], run_model: Callable[[], object]) -> list[Helper]:
    """Those that the model calls, once each has agreed with its replacement."""
    called: set[str] = set()

    def compare(helper: Helper, args: Any, kwargs: Any, expected: Tensor) -> None:
        called.add(str(helper))
        try:
            agreement = _agreement(_replacement_for(helper)(*args, **kwargs), expected)
        except (Error, AttributeError, IndexError, RuntimeError, TypeError):
            agreement = 0
        if agreement < _LEAST_AGREEMENT:
            raise Error(
                f"{helper} does not mean what edge3d_export.point_helpers.{helper.name} does: "
                f"{agreement:.0%} of its results agree. Rename it to export it as it is, or call "
                "edge3d.ops in it yourself."
            )

    with as_written(helpers, compare):
        run_model()
    return [helper for helper in helpers if str(helper) in called]


def _agreement(actual: Tensor, expected: Tensor) -> float:
    if actual.shape != expected.shape:
        return 0
    if expected.ndim > 2 and not expected.is_floating_point():  # Neighbours, in any order.
        actual, expected = actual.sort().values, expected.sort().values
    return (actual == expected).float().mean().item()
