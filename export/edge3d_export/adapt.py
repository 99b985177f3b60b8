"""Swaps a model's own sampling and grouping functions for edge3d's, without editing its code.

A function is swapped only if it has a known name, and each of the model's calls of it is shown to
mean what the replacement does. Any other is exported as it is.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from edge3d import ops
from edge3d_export import helper_probes, point_helpers

_REPLACEMENTS: dict[str, Callable[..., Tensor]] = {
    name: function
    for name, function in vars(point_helpers).items()
    if isinstance(function, FunctionType) and function.__module__ == point_helpers.__name__
}
_LIBRARIES = ("torch", "numpy", "edge3d", "edge3d_export", "edge3d_train")


@dataclass(frozen=True, eq=False)
class Helper:
    """A function of the user's, and a module's globals that name it."""

    function: Callable[..., Any]
    name: str
    namespace: dict[str, Any]
    takes_copies: bool = False  # An FPS that goes on to a point's duplicates.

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
        Helper(function, name, namespace)
        for namespace in namespaces.values()
        for name in _REPLACEMENTS
        if (function := _as_function(namespace.get(name)))
    ]


def _as_function(value: Any) -> Callable[..., Any] | None:
    """A plain function, or an autograd function's `apply` with the arguments of its `forward`."""
    owner = getattr(value, "__self__", None)
    if not (isinstance(owner, type) and issubclass(owner, torch.autograd.Function)):
        return value if isinstance(value, FunctionType) else None

    def apply(*args: Any, **kwargs: Any) -> Any:
        return value(*args, **kwargs)

    takes_context = owner.setup_context is torch.autograd.Function.setup_context
    parameters = list(inspect.signature(owner.forward).parameters.values())[takes_context:]
    apply.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    apply.__module__ = owner.__module__
    return apply


def _holds_helpers(value: object) -> bool:
    return inspect.ismodule(value) and not _REPLACEMENTS.keys().isdisjoint(vars(value))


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


def as_written(helpers: Sequence[Helper]) -> Any:
    """While this is open, the model calls its own helpers, with FPS starting at the first point."""
    return _patched(helpers, _repeatable)


def _repeatable(helper: Helper) -> Callable[..., Tensor]:
    def call(*args: Any, **kwargs: Any) -> Tensor:
        with _FromFirstPoint():
            return helper.function(*args, **kwargs)

    return call if helper.name == "farthest_point_sample" else helper.function


def _bound(helper: Helper, args: Any, kwargs: Any) -> inspect.BoundArguments:
    bound = inspect.signature(helper.function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound


def _replacement_for(helper: Helper) -> Callable[..., Tensor]:
    """Takes the arguments under the user's own names, with the user's own defaults."""
    replacement = _REPLACEMENTS[helper.name]
    count = len(inspect.signature(replacement).parameters)
    if helper.takes_copies:
        replacement = ops.fps

    def call(*args: Any, **kwargs: Any) -> Tensor:
        return replacement(*list(_bound(helper, args, kwargs).arguments.values())[:count])

    return call


@dataclass(frozen=True)
class Helpers:
    """Those that a model calls."""

    same: list[Helper]
    different: dict[Helper, str]  # With the reason.

    def as_written(self) -> Any:
        return as_written([*self.same, *self.different])

    @contextmanager
    def swapped(self) -> Iterator[None]:
        """While this is open, the model calls edge3d's operators where they mean the same."""
        with _patched(self.same, _replacement_for), as_written(list(self.different)):
            yield

    def notes(self) -> str:
        """For an error message."""
        return "".join(f" {x} was not swapped, because {why}." for x, why in self.different.items())


def compare_helpers(helpers: Sequence[Helper], run_model: Callable[[], object]) -> Helpers:
    """Holds each helper to its replacement, with the arguments that the model gives it."""
    calls: dict[Helper, dict[str, inspect.BoundArguments]] = {helper: {} for helper in helpers}

    def recorded(helper: Helper) -> Callable[..., Tensor]:
        def call(*args: Any, **kwargs: Any) -> Tensor:
            bound = _bound(helper, args, kwargs)
            kind = [x.shape if isinstance(x, Tensor) else x for x in bound.arguments.values()]
            calls[helper][repr(kind)] = bound
            return _repeatable(helper)(*args, **kwargs)

        return call

    if helpers:
        with _patched(helpers, recorded):
            run_model()

    def difference(helper: Helper) -> str | None:
        own, ours = _repeatable(helper), _REPLACEMENTS[helper.name]
        found = (helper_probes.difference(own, ours, call) for call in calls[helper].values())
        return next(filter(None, found), None)

    with torch.no_grad():
        reasons = {helper: difference(helper) for helper in helpers if calls[helper]}
    different = {helper: reason for helper, reason in reasons.items() if reason}
    same = [
        replace(x, takes_copies=helper_probes.takes_copies(_repeatable(x), *calls[x].values()))
        if x.name == "farthest_point_sample"
        else x
        for x in reasons
        if x not in different
    ]
    return Helpers(same, different)
