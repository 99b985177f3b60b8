"""Binary layers, after Ma et al., "BV-CNNs: Binary Volumetric Convolutional Networks" (2017)."""

from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from edge3d.errors import Error

Scale = Literal["channel", "layer"]


def check_scale(scale: str) -> None:
    if scale not in get_args(Scale):
        raise Error(f"scale must be 'channel' or 'layer', not {scale!r}.")


class _ClippedSign(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        if torch.compiler.is_compiling():  # `out=` would break the graph.
            return (x >= 0).to(x.dtype) * 2 - 1
        # Comparing into a float tensor is several times faster on a CPU than torch.where.
        return torch.ge(x, 0, out=torch.empty_like(x)).mul_(2).sub_(1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (x,) = context.saved_tensors
        return x.abs().le_(1).mul_(gradient)


def sign(x: Tensor) -> Tensor:
    """+1 where x >= 0 and -1 elsewhere. The gradient passes through where |x| <= 1."""
    if torch.compiler.is_exporting():
        return torch.where(x >= 0, 1.0, -1.0).to(x.dtype)
    return _ClippedSign.apply(x)


class Sign(nn.Module):
    """The binary activation. Binary layers apply it themselves, so only a float layer needs it."""

    def forward(self, x: Tensor) -> Tensor:
        return sign(x)


class Bipolar(nn.Module):
    """Maps a 0/1 grid to -1/+1. Without it, every cell's sign is +1."""

    def forward(self, grid: Tensor) -> Tensor:
        return 2 * grid - 1


class BinaryLayer(nn.Module):
    """Computes `alpha * layer(sign(x), sign(weight)) + bias`.

    It takes its torch twin's arguments, and `scale`: alpha is the weights' mean magnitude, for each
    output "channel" or, as in the paper, for the whole "layer".
    """

    weight: Tensor
    bias: Any  # A tensor, or None.

    def __init__(self, *args: Any, scale: Scale = "channel", **kwargs: Any) -> None:
        check_scale(scale)
        super().__init__(*args, **kwargs)
        self.scale = scale

    def alpha(self) -> Tensor:
        """[out_channels]"""
        magnitudes = self.weight.abs().flatten(1).mean(1)
        return magnitudes if self.scale == "channel" else magnitudes.mean().expand_as(magnitudes)

    def per_channel(self, values: Tensor) -> Tensor:
        """Shapes [out_channels] to broadcast over the output."""
        return values.reshape(-1, *[1] * (self.weight.ndim - 2))

    def sums(self, x: Tensor) -> Tensor:
        """The unscaled dot products of the signs: whole numbers."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        sums = self.sums(x)
        scaled = sums * self.per_channel(self.alpha()).to(sums.dtype)
        return scaled if self.bias is None else scaled + self.per_channel(self.bias).to(sums.dtype)


class BinaryConv(BinaryLayer, nn.modules.conv._ConvNd):
    """Zero padding is applied after the sign, and so counts as zero."""

    def sums(self, x: Tensor) -> Tensor:
        return self._conv_forward(sign(x), sign(self.weight), None)


class BinaryConv1d(BinaryConv, nn.Conv1d):
    pass


class BinaryConv2d(BinaryConv, nn.Conv2d):
    pass


class BinaryConv3d(BinaryConv, nn.Conv3d):
    pass


class BinaryLinear(BinaryLayer, nn.Linear):
    def sums(self, x: Tensor) -> Tensor:
        return nn.functional.linear(sign(x), sign(self.weight))
