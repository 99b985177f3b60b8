"""Traces a model into an fx graph that is safe to edit.

A plain trace has two traps. It freezes `self.training` at its present value. And it does not show
that an in-place call changes what later nodes read.
"""

import copy
import operator
from collections.abc import Collection
from typing import Any

import torch
from torch import fx, nn

from edge3d.errors import Error

# Calls whose result may share its memory with their input.
_VIEWS = {
    *(nn.Flatten, nn.Unflatten, nn.Identity, operator.getitem, "contiguous", "view", "view_as"),
    *(
        kind
        for name in ("flatten", "reshape", "permute", "transpose", "squeeze", "unsqueeze", "narrow")
        for kind in (name, getattr(torch, name))
    ),
}


class IsTraining(nn.Module):
    """Gives a graph the value of `self.training` when it runs."""

    def forward(self) -> bool:
        return self.training


def trace(model: nn.Module, leaves: Collection[type]) -> fx.GraphModule:
    """A copy of `model`, in which each module of a type among `leaves` is one node."""
    traced, evaluating = (_trace_in_mode(model, leaves, training) for training in (True, False))
    _follow_mode(traced, evaluating)
    for node in traced.graph.nodes:
        if _is_in_place(traced, node):
            _redirect_later_readers(traced, node)
    return traced


def kind_of(traced: fx.GraphModule, node: fx.Node) -> Any:
    """What a node does: its module's type, its function or its method's name."""
    return type(traced.get_submodule(str(node.target))) if node.op == "call_module" else node.target


class _Tracer(fx.Tracer):
    leaves: Collection[type] = ()

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return type(module) in self.leaves or super().is_leaf_module(module, name)


def _trace_in_mode(model: nn.Module, leaves: Collection[type], training: bool) -> fx.GraphModule:
    root, tracer = copy.deepcopy(model).train(training), _Tracer()
    tracer.leaves = {*leaves, IsTraining}
    return fx.GraphModule(root, tracer.trace(root), type(model).__name__)


def _follow_mode(traced: fx.GraphModule, evaluating: fx.GraphModule) -> None:
    """Arguments that are True in training and False in evaluation come from `IsTraining`."""

    def refusal(node: fx.Node) -> Error:
        return Error(
            f"the model's forward() takes another path in training than in evaluation, at "
            f"{node.name}, and one graph cannot hold both. Pass self.training as an argument, or "
            "use a module such as nn.Dropout."
        )

    for node, twin in zip(list(traced.graph.nodes), evaluating.graph.nodes, strict=False):
        arguments, others = ({**dict(enumerate(x.args)), **x.kwargs} for x in (node, twin))
        if (node.name, node.target, arguments.keys()) != (twin.name, twin.target, others.keys()):
            raise refusal(node)
        if node.op == "get_attr":
            first, second = map(operator.attrgetter(node.target), (traced, evaluating))
            if isinstance(first, torch.Tensor) and not first.allclose(second, 0, 0, True):
                raise refusal(node)
        for key, value in arguments.items():
            if value is True and others[key] is False:
                traced.add_submodule("is_training", IsTraining())
                with traced.graph.inserting_before(node):
                    mode = traced.graph.call_module("is_training")
                (node.update_arg if isinstance(key, int) else node.update_kwarg)(key, mode)
            elif repr(value) != repr(others[key]):  # A node's repr is its name.
                raise refusal(node)


def _is_in_place(traced: fx.GraphModule, node: fx.Node) -> bool:
    if node.op == "call_module":
        return getattr(traced.get_submodule(str(node.target)), "inplace", False)
    name = getattr(node.target, "__name__", str(node.target))
    is_named_so = name.endswith("_") and node.target not in (operator.and_, operator.or_)
    return node.op.startswith("call_") and (is_named_so or bool(node.kwargs.get("inplace")))


def _redirect_later_readers(traced: fx.GraphModule, node: fx.Node) -> None:
    """Nodes after an in-place call read its result, instead of the tensor that it changed."""
    changed = node.all_input_nodes[0]
    changed.replace_all_uses_with(node, lambda reader: reader > node)

    aliases = [changed]
    while kind_of(traced, aliases[0]) in _VIEWS:
        aliases[0] = aliases[0].all_input_nodes[0]
    for alias in aliases:
        if any(reader > node and kind_of(traced, reader) != "size" for reader in alias.users):
            raise Error(
                f"{node.name} changes {alias.name} in place, through a view. Make it an ordinary "
                "call, and use its result."
            )
        aliases += [x for x in alias.users if x < node and kind_of(traced, x) in _VIEWS]
