"""BEVNet's first stage: from occupancy seen from above to a score and a box in each cell.

Every block's output is masked by the occupancy of its scale, so only occupied cells ever need
computing. `forward` is the dense definition, which is exported. `sparse` gives the same numbers for
the occupied cells alone, and is what trains.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge3d.nn.binary import BinaryConv2d, sign
from edge3d_train.hardware import sent
from edge3d_train.models.sparse import Cells, convolve

SLICES = 32  # So that a cell is one word.
CELL = (0.2, 0.2, 0.125)
STRIDE = 4
PITCH = STRIDE * CELL[0]  # Between the cells that propose boxes.
_FLOOR, _WAIST = -1.27, 0.73  # From the ground: where the lowest slice starts, and a usual centre.
BOX_CODE = 8
PRIOR = -4.0  # The logit of a cell whose features are zero, as an empty cell's are.
# Binary places. Their products are exact in float32 up to 32, which activations seldom reach.
_SCALE_BITS, _SLOPE_BITS = 13, 6


@dataclass(frozen=True)
class Area:
    """What a detector covers, in metres from the sensor."""

    sensor_height: float
    x: tuple[float, float] = (-70.0, 70.0)
    y: tuple[float, float] = (-70.0, 70.0)

    @property
    def low(self) -> tuple[float, float, float]:
        """The grid's corner. A rim of empty cells keeps the padding away from occupied ones."""
        x, y = (PITCH * (math.floor(low / PITCH) - 1) for low, _ in (self.x, self.y))
        return x, y, _FLOOR - self.sensor_height

    @property
    def size(self) -> tuple[int, int, int]:
        x, y = (
            STRIDE * (math.ceil(high / PITCH) - math.floor(low / PITCH) + 2)
            for low, high in (self.x, self.y)
        )
        return x, y, SLICES

    def anchors(self, places: Tensor) -> Tensor:
        """[..., 3]: the points from which the cells at `places` [..., 2] measure their boxes."""
        first = [self.low[0] + PITCH / 2, self.low[1] + PITCH / 2, _WAIST - self.sensor_height]
        offsets = torch.cat([places * PITCH, places[..., :1] * 0], -1)
        return offsets + sent(first, places.device, places.dtype)


class Block(nn.Module):
    """Sign, convolution, norm, PReLU, shift and shortcut, after Liu et al., "ReActNet" (2020).

    The float twin clips where this takes signs, so that its weights are a good start.
    """

    def __init__(self, inputs: int, outputs: int, size: int, stride: int, binary: bool) -> None:
        super().__init__()
        self.binary, self.size, self.stride = binary, size, stride
        self.conv = (BinaryConv2d if binary else nn.Conv2d)(
            inputs, outputs, size, stride, padding=1, bias=False
        )
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.activation = nn.PReLU(outputs)
        self.shift = nn.Parameter(torch.full((outputs, 1, 1), -0.3))  # Centres PReLU's output.

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        y = self._finish(self.conv(x if self.binary else x.clamp(-1, 1)))
        return (y + x if self.stride == 1 else y) * mask

    def sparse(self, x: Tensor, windows: Tensor, empty: float = 0.0) -> Tensor:
        """`empty` is the input's value in the cells that have no row."""
        weight = self.conv.weight
        if isinstance(self.conv, BinaryConv2d):
            inputs, weight, empty = sign(x), sign(weight), 1.0 if empty >= 0 else -1.0
        else:
            inputs = functional.hardtanh(x)
        sums = convolve(inputs - empty, weight, windows, same_cells=self.stride == 1)
        sums = sums + empty * weight.sum((1, 2, 3))
        if isinstance(self.conv, BinaryConv2d):
            sums = sums * self.conv.alpha()
        y = self._finish(sums[:, :, None, None]).flatten(1)
        return y + x if self.stride == 1 else y

    @torch.no_grad()
    def make_exact(self) -> None:
        """Rounds a trained binary block's constants so that float32 computes it without error.

        The shortcut carries real values into later signs, and a sweep has millions of those. With
        free constants, two runtimes would round some sign differently on most sweeps.
        """
        norm: Any = self.norm.double()
        assert isinstance(self.conv, BinaryConv2d)
        alpha, gain = self.conv.double().alpha(), norm.weight / (norm.running_var + norm.eps).sqrt()
        scale = _rounded(gain * alpha, _SCALE_BITS)
        offset = _rounded(norm.bias - scale * norm.running_mean / alpha, _SCALE_BITS)
        self.norm = _Affine(scale.float(), offset.float())
        self.conv.float().weight.copy_(sign(self.conv.weight))
        self.activation.weight.copy_(_rounded(self.activation.weight, _SLOPE_BITS))
        self.shift.copy_(_rounded(self.shift, _SCALE_BITS))

    def _finish(self, sums: Tensor) -> Tensor:
        return self.activation(self.norm(sums)) + self.shift


class _Affine(nn.Module):
    def __init__(self, scale: Tensor, offset: Tensor) -> None:
        super().__init__()
        self.scale, self.offset = (nn.Buffer(x[:, None, None]) for x in (scale, offset))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.offset


def _rounded(x: Tensor, bits: int) -> Tensor:
    return (x * 2**bits).round() / 2**bits


class Proposals(nn.Module):
    """Each cell's output is a logit for each class, less PRIOR, and then a box's code."""

    def __init__(self, classes: int, binary: bool, width: float = 1.0) -> None:
        super().__init__()
        fine, coarse = round(64 * width), round(128 * width)

        def stage(inputs: int, channels: int, size: int, depth: int) -> nn.ModuleList:
            blocks = (Block(channels, channels, 3, 1, binary) for _ in range(depth))
            return nn.ModuleList([Block(inputs, channels, size, 2, binary), *blocks])

        self.stages: Any = nn.ModuleList([stage(SLICES, fine, 4, 2), stage(fine, coarse, 3, 4)])
        self.head = nn.Conv2d(coarse, classes + BOX_CODE, 1, bias=False)
        nn.init.normal_(self.head.weight, std=0.01)

    def forward(self, grid: Tensor) -> Tensor:
        """From 0 and 1 [B, SLICES, X, Y] to [B, classes + BOX_CODE, X / STRIDE, Y / STRIDE]."""
        x, mask = 2 * grid - 1, grid.amax(1, keepdim=True)
        for stage in self.stages:
            mask = functional.max_pool2d(mask, 2)
            for block in stage:
                x = block(x, mask)
        return self.head(x)

    def sparse(self, points: Tensor, area: Area) -> tuple[Tensor, Cells]:
        """From points [B, N, 3] to a row for each occupied cell, and those cells."""
        x, cells = _occupancy(points, area)
        empty = -1.0
        for first, *others in self.stages:
            finer, cells = cells, cells.halved()
            x = first.sparse(x, finer.windows(cells, first.size, 2), empty)
            windows, empty = cells.windows(cells, 3, 1), 0.0
            for block in others:
                x = block.sparse(x, windows)
        return functional.linear(x, self.head.weight.flatten(1)), cells


def encode(boxes: Tensor, anchors: Tensor) -> Tensor:
    """Doubling the yaw makes a box and its half turn the same. The refiner tells them apart."""
    yaw = 2 * boxes[..., 6:7]
    return torch.cat([boxes[..., :3] - anchors, boxes[..., 3:6].log(), yaw.cos(), yaw.sin()], -1)


def decode(codes: Tensor, anchors: Tensor) -> Tensor:
    offsets, sizes, cos, sin = codes.split([3, 3, 1, 1], -1)
    # Half of atan2, which ONNX lacks, by the tangent of the half angle.
    yaw = (sin / ((cos * cos + sin * sin).sqrt() + cos + 1e-12)).atan()
    return torch.cat([anchors + offsets, sizes.exp(), yaw], -1)


def _occupancy(points: Tensor, area: Area) -> tuple[Tensor, Cells]:
    """The occupied cells' slices as -1 and +1, rounded as `ops.birds_eye` rounds."""
    low, cell, size, rim = sent([area.low, CELL, area.size, (STRIDE, STRIDE, 0)], points.device)
    places = ((points.float() - low) / cell).floor()
    inside = ((places >= rim) & (places < size - rim)).all(2).nonzero()
    places = torch.cat([inside[:, :1], places[inside[:, 0], inside[:, 1]].long()], 1)
    cells, rows = Cells.at(places[:, :3], (len(points), *area.size[:2]))
    slices = points.new_full((len(cells.places) * SLICES,), -1)
    return slices.index_fill_(0, rows * SLICES + places[:, 3], 1).view(-1, SLICES), cells
