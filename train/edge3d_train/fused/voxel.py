"""The voxel networks' convolutions on the training kernels."""

from typing import Any

import torch
from torch import Tensor, nn

from edge3d.nn import BinaryLayer
from edge3d_train.fused.conv import activate_convolve_pool
from edge3d_train.fused.parts import effective_weight, pack_last_axis, run_gradient, run_training
from edge3d_train.models.voxel import VoxelNetwork


class FusedVoxelNetwork(VoxelNetwork):
    def forward(self, grid: Tensor) -> Tensor:
        layers: dict[str, Any] = dict(self.named_children())
        first, *later = (name for name, layer in layers.items() if isinstance(layer, nn.Conv3d))
        binary = isinstance(layers[first], BinaryLayer)
        x = layers[f"{first}_norm"](_convolve_grid(grid, layers[first], binary))
        for name in later:
            pool = layers[f"{name}_pool"].kernel_size if f"{name}_pool" in layers else 1
            x = activate_convolve_pool(x, effective_weight(layers[name]), [pool] * 3, binary)
            x = layers[f"{name}_norm"](x)
        x = x if binary else x.relu()
        for layer in [*layers.values()][[*layers].index("flatten") :]:
            x = layer(x)
        return x


def _convolve_grid(grid: Tensor, layer: nn.Conv3d, bipolar: bool) -> Tensor:
    weight, kernel = effective_weight(layer).squeeze(1), layer.kernel_size[0]
    bias = torch.zeros(len(weight))
    if bipolar:  # w (2 x - 1) = 2 w x - w
        weight, bias = 2 * weight, -weight.sum((1, 2, 3))
    patterns = torch.arange(2**kernel)[:, None] >> torch.arange(kernel) & 1
    with torch.autocast("cpu", enabled=False):
        sums = torch.einsum("pz,cxyz->pxyc", patterns.float(), weight)
    table = torch.cat([sums.flatten(0, 2), bias[None]])
    shape = {"side": grid.shape[-1], "kernel": kernel, "stride": layer.stride[0]}
    bits = pack_last_axis(grid.squeeze(1), 0.5)
    return _GridConv.apply(bits, table, shape | {"channels": len(weight)}).movedim(-1, 1)


class _GridConv(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, bits: Tensor, table: Tensor, shape: dict[str, int]) -> Tensor:
        context.save_for_backward(bits)
        context.shape = shape
        return run_training("GridConv", bits, table, **shape)[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (bits,) = context.saved_tensors
        return None, run_gradient("GridConvGradient", bits, gradient, **context.shape)[0], None
