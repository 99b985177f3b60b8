"""What the fused layers share."""

from typing import Any

import torch
from torch import Tensor

from edge3d.nn import BinaryLayer
from edge3d.nn.binary import sign
from edge3d.ops import native

CHANNEL_STEP = 32  # The training kernels take channels in multiples of this.


def run(name: str, *inputs: Tensor, **attributes: Any) -> list[Tensor]:
    return native.kernel(name, attributes).run_torch(*inputs)


def run_training(name: str, *inputs: Tensor, **attributes: Any) -> list[Tensor]:
    return native.kernel(name, attributes, training=True).run_torch(*inputs)


def run_gradient(name: str, *inputs: Tensor, **attributes: Any) -> list[Tensor]:
    """The first output is the weights' gradient, which the kernel sums in a part for each task."""
    threads = torch.get_num_threads()
    count = 2 * threads if threads > 1 else 1
    parts, *others = run_training(name, *inputs, parts=count, **attributes)
    return [parts.sum(0) if len(parts) > 1 else parts[0], *others]


def pack_last_axis(x: Tensor, threshold: float) -> Tensor:
    """The bits of x >= threshold, in int32 words."""
    ones = torch.ones(x.shape[-1])
    shape = {"channels": len(ones), "rank": x.ndim, "axis": x.ndim - 1}
    return run("PackBits", x, ones, ones * threshold, **shape)[0]


def effective_weight(layer: Any) -> Tensor:
    """What a layer multiplies its activated input by."""
    if not isinstance(layer, BinaryLayer):
        return layer.weight
    return sign(layer.weight) * layer.alpha().reshape(-1, *[1] * (layer.weight.ndim - 1))


def sample_of(total: int, size: int) -> Tensor:
    return torch.arange(total) if total <= size else torch.randint(total, (size,))


def as_affine(norm: Any, sample: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and shift that `norm` applies, with a batch's statistics taken from `sample`.

    Statistics from a few thousand rows are close to those from all, and leave a kernel free to take
    each cloud through all its layers alone. Gradients reach them through the sample.
    """
    mean, variance = norm.running_mean, norm.running_var
    if norm.training:
        sample = sample.float()
        norm(sample.detach())  # For its running statistics and its hooks.
        mean = sample.mean(0)
        variance = (sample - mean).square().mean(0)
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return scale, norm.bias - mean * scale
