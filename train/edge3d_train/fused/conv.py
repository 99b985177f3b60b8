"""An activation, a convolution and a max pool as one step, with channels last."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from edge3d.nn.binary import sign
from edge3d.ops.binary_conv import in_blocks, kernel_weights
from edge3d_train.fused.parts import pack_last_axis, run, run_gradient


def activate_convolve_pool(x: Tensor, weight: Tensor, pool: Sequence[int], binary: bool) -> Tensor:
    """max_pool3d(conv3d(sign or ReLU of x, weight), pool), with no stride or padding.

    A binary layer's `weight` has one magnitude for each output channel.
    """
    x = x.float().contiguous(memory_format=torch.channels_last_3d)
    return (_PooledConv if math.prod(pool) > 1 else _Conv).apply(x, weight, pool, binary)


def _product_type() -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32


def _activated(x: Tensor, binary: bool, dtype: torch.dtype) -> Tensor:
    return sign(x.to(dtype)) if binary else x.to(dtype, copy=True).relu_()


def _convolve(x: Tensor, weight: Tensor, binary: bool) -> Tensor:
    if not binary:
        return functional.conv3d(_activated(x, binary, _product_type()), weight)
    out_channels, channels, *kernel = weight.shape
    alpha = torch.from_numpy(in_blocks(weight.detach()[:, 0, 0, 0, 0].abs().numpy()))
    (values,) = run(
        "PackedConvFloat",
        pack_last_axis(x.movedim(1, -1), 0),
        torch.from_numpy(kernel_weights(weight.detach().movedim(1, -1).numpy() >= 0)),
        alpha,
        torch.zeros_like(alpha),
        channels=channels,
        out_channels=out_channels,
        kernel_shape=kernel,
        channels_last=1,
    )
    return values.movedim(-1, 1)


class _Conv(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, _: Any, binary: bool) -> Tensor:
        context.save_for_backward(x, weight)
        context.binary, context.dtype = binary, _product_type()
        return _convolve(x, weight, binary).float()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), dtype = context.saved_tensors, context.dtype
        ones, zeros = [1] * 3, [0] * 3
        operands = gradient.to(dtype), _activated(x, context.binary, dtype), weight.to(dtype)
        for_x, for_weight, _ = torch.ops.aten.convolution_backward(
            *operands, None, ones, zeros, ones, False, zeros, 1, [True, True, False]
        )
        low, high = (-1, 1) if context.binary else (0, math.inf)
        return torch.ops.aten.hardtanh_backward(for_x.float(), x, low, high), for_weight, None, None


class _PooledConv(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, pool: Any, binary: bool) -> Tensor:
        values = _convolve(x, weight, binary)
        pooled, winners = functional.max_pool3d_with_indices(values, pool)
        context.save_for_backward(x, weight, winners)
        context.binary, context.windows = binary, values.shape[2:]
        return pooled.float()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, winners = context.saved_tensors
        out_channels, channels, depth, height, width = weight.shape
        pixels = torch.arange(math.prod(x.shape[2:])).reshape(x.shape[2:])
        for_weight, for_x = run_gradient(
            "PooledConvGradient",
            _rows(x),
            _rows(weight).reshape(out_channels, depth * height, -1),
            pixels[tuple(map(slice, context.windows))].flatten(),
            _rows(winners),
            _rows(gradient),
            channels=channels,
            out_channels=out_channels,
            run_starts=pixels[:depth, :height, 0].flatten().tolist(),
            run_pixels=width,
            binary=int(context.binary),
        )
        return _shaped_as(x, for_x), _shaped_as(weight, for_weight), None, None


def _rows(x: Tensor) -> Tensor:
    """[items, pixels, channels]"""
    return x.movedim(1, -1).flatten(1, -2)


def _shaped_as(x: Tensor, rows: Tensor) -> Tensor:
    return rows.reshape(x.movedim(1, -1).shape).movedim(-1, 1)
