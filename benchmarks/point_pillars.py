"""The 2D network and head of PointPillars (Lang et al., 2019) at its size for KITTI: 34 G
multiply-adds. Its pillar encoder, scatter and NMS are left out."""

import torch
from torch import Tensor, nn

# 0.16 m pillars over 79.36 by 69.12 m.
PSEUDO_IMAGE = (1, 64, 496, 432)
# Channels and layers of each stage, which starts by halving the map.
_STAGES = [(64, 4), (128, 6), (256, 6)]
_UPSAMPLED = 128
# For three classes at two headings: the classes' scores, a box and two directions.
_HEAD = 6 * (3 + 7 + 2)


def _normed(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU())


class PointPillars2d(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages, self.upsamplers = nn.ModuleList(), nn.ModuleList()
        inputs = PSEUDO_IMAGE[1]
        for level, (channels, depth) in enumerate(_STAGES):
            layers = [nn.Conv2d(inputs, channels, 3, 2, 1, bias=False)]
            layers += [nn.Conv2d(channels, channels, 3, 1, 1, bias=False) for _ in range(depth - 1)]
            self.stages.append(nn.Sequential(*map(_normed, layers)))
            # The first does not enlarge, and runtimes are faster at the equal convolution.
            enlarge, factor = nn.ConvTranspose2d if level else nn.Conv2d, 2**level
            self.upsamplers.append(
                _normed(enlarge(channels, _UPSAMPLED, factor, factor, bias=False))
            )
            inputs = channels
        self.head = nn.Conv2d(len(_STAGES) * _UPSAMPLED, _HEAD, 1)

    def forward(self, x: Tensor) -> Tensor:
        maps = []
        for stage, upsample in zip(self.stages, self.upsamplers, strict=True):
            x = stage(x)
            maps.append(upsample(x))
        return self.head(torch.cat(maps, 1))
