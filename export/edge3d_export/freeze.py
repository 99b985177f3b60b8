"""Stand-ins for trained layers that export to exact, compact nodes.

Scales and shifts go into the graph as float64 behind a cast, so that thresholds can be worked out
as the float64 model would, before they are rounded.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from edge3d.errors import Error
from edge3d.nn import BinaryLayer, FeatureNorm
from edge3d.nn.binary import BinaryConv
from edge3d.ops.binary_conv import to_file_bits
from edge3d.ops.native import Spec
from edge3d.ops.torch_ops import onnx_node

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, FeatureNorm)


def frozen(model: nn.Module) -> nn.Module:
    """A float32 copy in evaluation mode. The model itself is left as it is."""
    return _freeze(copy.deepcopy(model).cpu().eval())


def _freeze(module: nn.Module) -> nn.Module:
    if isinstance(module, BinaryLayer):
        return _BinaryLayer(module.double()).eval()
    if type(module) in _BATCH_NORMS and module.running_mean is not None:
        return _BatchNorm(module.double()).eval()
    module._apply(lambda x: x.float() if x.is_floating_point() else x, recurse=False)
    for name, child in module._modules.items():
        module._modules[name] = child if child is None else _freeze(child)
    return module


class _Affine(nn.Module):
    scale: Tensor
    shift: Tensor

    def __init__(self, scale: Tensor, shift: Tensor | None) -> None:
        super().__init__()
        self.register_buffer("scale", scale.detach().clone())
        self.register_buffer(
            "shift", (torch.zeros_like(scale) if shift is None else shift).detach()
        )

    def affine(self, x: Tensor) -> Tensor:
        return x * self.scale.float() + self.shift.float()


class _BatchNorm(_Affine):
    def __init__(self, norm: Any) -> None:
        scale = (norm.running_var + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
        super().__init__(scale, (norm.bias if norm.affine else 0) - norm.running_mean * scale)
        self.is_channel_last = isinstance(norm, FeatureNorm)

    def forward(self, x: Tensor) -> Tensor:
        shape = (-1,) if self.is_channel_last else (-1, *[1] * (x.ndim - 2))
        return x * self.scale.reshape(shape).float() + self.shift.reshape(shape).float()


class _BinaryLayer(_Affine):
    weights: Tensor

    def __init__(self, layer: BinaryLayer) -> None:
        bias = None if layer.bias is None else layer.per_channel(layer.bias)
        super().__init__(layer.per_channel(layer.alpha()), bias)
        self.register_buffer("weights", torch.from_numpy(to_file_bits((layer.weight >= 0).numpy())))
        self.attributes: dict[str, Any] = {"weight_shape": list(layer.weight.shape)}
        self.padding_mode, self.padding = "zeros", []
        if isinstance(layer, BinaryConv):
            self.padding_mode, self.padding = (
                layer.padding_mode,
                layer._reversed_padding_repeated_twice,
            )
            pads = [*self.padding[-2::-2], *self.padding[::-2]]
            self.attributes |= {
                "strides": list(layer.stride),
                "dilations": list(layer.dilation),
                "pads": pads if self.padding_mode == "zeros" else [0] * len(pads),
                "group": layer.groups,
            }

    def sums(self, x: Tensor) -> Tensor:
        channels, _, *kernel = self.attributes["weight_shape"]
        if not kernel:
            name, shape = "BinaryLinear", (*x.shape[:-1], channels)
        elif x.ndim != len(kernel) + 2:
            raise Error("a binary convolution needs a batch axis. Add one to the example input.")
        else:
            if self.padding_mode != "zeros":
                x = nn.functional.pad(x, self.padding, self.padding_mode)
            name, shape = "BinaryConv", (x.shape[0], channels, *self._output_sides(x, kernel))
        return onnx_node(name, [x, self.weights], self.attributes, [Spec("float32", shape)])[0]

    def _output_sides(self, x: Tensor, kernel: list[int]) -> list[int]:
        pads, dilations, strides = (
            self.attributes[key] for key in ("pads", "dilations", "strides")
        )
        return [
            (x.shape[2 + i] + sum(pads[i :: len(kernel)]) - dilations[i] * (size - 1) - 1)
            // strides[i]
            + 1
            for i, size in enumerate(kernel)
        ]

    def forward(self, x: Tensor) -> Tensor:
        return self.affine(self.sums(x))
