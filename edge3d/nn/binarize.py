"""The BV-CNN paper's binary transformation, for a user's own float network."""

import operator
from collections.abc import Collection
from typing import Any

import torch
from torch import fx, nn
from torch.nn import functional

from edge3d.errors import Error, explained
from edge3d.nn import binary, tracing
from edge3d.nn.edge_conv import FeatureNorm

_TWINS: dict[type, type[binary.BinaryLayer]] = {
    nn.Conv1d: binary.BinaryConv1d,
    nn.Conv2d: binary.BinaryConv2d,
    nn.Conv3d: binary.BinaryConv3d,
    nn.Linear: binary.BinaryLinear,
}

# What a node does, by its module's type, its function or its method's name.
_LAYERS = {*_TWINS, *_TWINS.values()}
_NORMS = {nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, FeatureNorm}
_CENTRED = {*_NORMS, nn.GroupNorm, nn.LayerNorm, binary.Bipolar, binary.Sign}
# Dropout goes too: the sign would turn each dropped value into +1.
_REMOVED = {
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Hardswish),
    *(functional.relu, functional.relu6, functional.leaky_relu, functional.elu, functional.gelu),
    *(functional.silu, functional.hardswish, functional.leaky_relu_, functional.elu_),
    *(torch.relu, torch.relu_, "relu", "relu_"),
    *(nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.Identity),
    *(functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d),
}
_POOLS = {
    getattr(home, name.format(rank))
    for rank in (1, 2, 3)
    for home, names in (
        (nn, ("MaxPool{}d", "AvgPool{}d", "AdaptiveMaxPool{}d", "AdaptiveAvgPool{}d")),
        (
            functional,
            ("max_pool{}d", "avg_pool{}d", "adaptive_max_pool{}d", "adaptive_avg_pool{}d"),
        ),
    )
    for name in names
}
_RESHAPES = {nn.Flatten, torch.flatten, torch.reshape, "flatten", "view", "reshape", "contiguous"}
_NEVER_NEGATIVE = {
    *(nn.Sigmoid, nn.Hardsigmoid, nn.Softmax, nn.Softplus, functional.softmax, functional.softplus),
    *(torch.sigmoid, torch.softmax, torch.abs, torch.exp, torch.square, torch.sqrt, operator.abs),
    *("sigmoid", "softmax", "abs", "exp", "square", "sqrt"),
    *("sigmoid_", "abs_", "exp_", "square_", "sqrt_"),
}


def binarize(
    model: nn.Module, keep: Collection[str] = (), scale: binary.Scale = "channel"
) -> nn.Module:
    """Returns a binary copy of `model`, which then needs training.

    Convolutions and linear layers become binary and keep their weights as a start. Before each,
    activations and dropout go, and batch norm comes after any pool. A first 3D convolution of one
    channel is taken to read a 0/1 grid, and gets 2x - 1.

    Args:
        keep: names of layers to leave in float.
        scale: see `BinaryLayer`.

    Raises:
        Error: if a sign's input could never be negative, or forward() branches on its mode.
    """
    with explained("binarize cannot trace this model", "Build it from edge3d.nn's layers instead."):
        root = nn.Sequential(model) if type(model) in _LAYERS else model
        traced = tracing.trace(root, _LAYERS | _CENTRED)
    editor = _Editor(traced)
    layers = [node for node in traced.graph.nodes if editor.kind(node) in _LAYERS]
    if unknown := set(keep) - {node.target for node in layers}:
        names = ", ".join(str(node.target) for node in layers)
        raise Error(f"there is no layer {sorted(unknown)[0]} to keep. The layers are: {names}.")
    layers = [node for node in layers if node.target not in keep]
    if not layers:
        raise Error("the model has no convolution or linear layer to binarize.")

    for node in layers:
        editor.make_binary(node, scale)
    for node in layers:
        editor.centre_input(node)
    editor.normalise_output()
    editor.drop_unread_modes()
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced.train(model.training)


class _Editor:
    def __init__(self, traced: fx.GraphModule) -> None:
        self._traced = traced

    def module(self, node: fx.Node) -> Any:
        return self._traced.get_submodule(str(node.target))

    def kind(self, node: fx.Node) -> Any:
        return tracing.kind_of(self._traced, node)

    def make_binary(self, node: fx.Node, scale: binary.Scale) -> None:
        layer = self.module(node)
        if type(layer) in _TWINS:
            binary.check_scale(scale)
            layer.__class__, layer.scale = _TWINS[type(layer)], scale

    def centre_input(self, layer: fx.Node) -> None:
        """Leaves a batch norm, or something else with both signs, last before the layer's sign."""
        path = self._strip(layer.all_input_nodes[0], layer)
        values = [node for node in path if self.kind(node) not in _RESHAPES]
        source, last = values[0], values[-1]
        norms = [node for node in values if self.kind(node) in _NORMS]
        if self.kind(last) in _CENTRED:
            return
        if norms and len(norms[-1].users) == 1:
            self._move_after(norms[-1], last)
        elif self.kind(source) in _LAYERS and self._is_conv(source):
            self._insert(self._norm_for(source, "out"), last, path, layer)
        elif source.op == "placeholder" and self.module(layer).weight.shape[1:-3] == (1,):
            self._insert(binary.Bipolar(), last, path, layer)
        else:
            self._insert(self._norm_for(layer, "in"), path[-1], path, layer)

    def normalise_output(self) -> None:
        """Raw sums of signs are too large and too coarse for a loss."""
        (output,) = self._traced.graph.find_nodes(op="output")
        for last in output.all_input_nodes:
            reader = output
            if self.kind(last) in (
                nn.LogSoftmax,
                nn.Softmax,
                functional.log_softmax,
                functional.softmax,
            ):
                reader, last = last, last.all_input_nodes[0]
            if self.kind(last) in _TWINS.values():
                self._insert(self._norm_for(last, "out"), last, [last], reader)

    def drop_unread_modes(self) -> None:
        """Those of the dropout that has gone."""
        for node in self._traced.graph.nodes:
            if self.kind(node) is tracing.IsTraining and not node.users:
                self._traced.graph.erase_node(node)

    def _strip(self, node: fx.Node, layer: fx.Node) -> list[fx.Node]:
        """Removes activations back from `node`, and gives what is left, from its source on."""
        kind = self.kind(node)
        if kind in _NEVER_NEGATIVE:
            raise Error(
                f"{layer.target} would take the sign of {node.name}, which is never negative. "
                f"Remove {node.name} or put a batch norm after it, or pass keep=['{layer.target}']."
            )
        if kind in _REMOVED:
            before = node.all_input_nodes[0]
            node.replace_all_uses_with(before)
            self._traced.graph.erase_node(node)
            return self._strip(before, layer)
        if kind in _POOLS | _RESHAPES:
            return [*self._strip(node.all_input_nodes[0], layer), node]
        return [node]

    def _is_conv(self, layer: fx.Node) -> bool:
        return self.module(layer).weight.ndim > 2

    def _norm_for(self, layer: fx.Node, side: str) -> nn.Module:
        module = self.module(layer)
        kinds = (FeatureNorm, nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
        size = getattr(module, f"{side}_channels" if self._is_conv(layer) else f"{side}_features")
        return kinds[module.weight.ndim - 2](size).to(module.weight)

    def _move_after(self, norm: fx.Node, pool: fx.Node) -> None:
        norm.replace_all_uses_with(norm.all_input_nodes[0])
        pool.replace_all_uses_with(norm)
        norm.args = (pool,)
        pool.append(norm)

    def _insert(
        self, module: nn.Module, after: fx.Node, path: list[fx.Node], reader: fx.Node
    ) -> None:
        name = f"{after.name}_{type(module).__name__.lower()}"
        while hasattr(self._traced, name):
            name += "_"
        self._traced.add_submodule(name, module)
        with self._traced.graph.inserting_after(after):
            added = self._traced.graph.call_module(name, (after,))
        [*path, reader][path.index(after) + 1].replace_input_with(after, added)
