"""VoxNet, LightNet and VoxNetPlus, float or binary, on a 0/1 grid [B, 1, 32, 32, 32].

The BV-CNN paper gives only the sizes of the last two. Their layers here are a reconstruction.
"""

from collections import OrderedDict
from typing import NamedTuple

from torch import nn

from edge3d.nn import BinaryConv3d, BinaryLinear, Bipolar
from edge3d.nn.binary import Scale

GRID_SIZE = 32


class Conv(NamedTuple):
    channels: int
    kernel: int
    stride: int = 1
    pool: int = 1


class Layout(NamedTuple):
    convolutions: tuple[Conv, ...]
    hidden: tuple[int, ...]


LAYOUTS = {
    "voxnet": Layout((Conv(32, 5, stride=2), Conv(32, 3, pool=2)), hidden=(128,)),
    "lightnet": Layout((Conv(32, 5, stride=2), Conv(32, 3, pool=3)), hidden=(128,)),
    "voxnetplus": Layout(
        (Conv(32, 5, stride=2), Conv(32, 3), Conv(64, 3, pool=2)), hidden=(256, 256)
    ),
}


class VoxelNetwork(nn.Sequential):
    """Each block is layer, pool, batch norm, then a ReLU or the next layer's sign."""


def voxel_network(layout: Layout, classes: int, binary: bool, scale: Scale) -> VoxelNetwork:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    if binary:
        layers["bipolar"] = Bipolar()

    width, side = 1, GRID_SIZE
    for index, (channels, kernel, stride, pool) in enumerate(layout.convolutions, 1):
        name = f"conv{index}"
        layers[name] = (
            BinaryConv3d(width, channels, kernel, stride, bias=False, scale=scale)
            if binary
            else nn.Conv3d(width, channels, kernel, stride, bias=False)
        )
        if pool > 1:
            layers[f"{name}_pool"] = nn.MaxPool3d(pool)
        layers[f"{name}_norm"] = nn.BatchNorm3d(channels)
        if not binary:
            layers[f"{name}_relu"] = nn.ReLU()
        width, side = channels, ((side - kernel) // stride + 1) // pool

    layers["flatten"] = nn.Flatten()
    width *= side**3
    for index, features in enumerate((*layout.hidden, classes), 1):
        name, is_last = f"fc{index}", index > len(layout.hidden)
        if binary:
            layers[name] = BinaryLinear(width, features, bias=False, scale=scale)
        else:
            layers[f"{name}_dropout"] = nn.Dropout(0.3)
            layers[name] = nn.Linear(width, features, bias=is_last)
        if binary or not is_last:
            layers[f"{name}_norm"] = nn.BatchNorm1d(features)
        if not binary and not is_last:
            layers[f"{name}_relu"] = nn.ReLU()
        width = features
    return VoxelNetwork(layers)
