"""Binary networks as other tools make them, each with a float twin."""

import warnings

import torch
from torch import nn
from torch.nn import functional


def brevitas_cnn(binary=True):
    """VoxNet's layers, on a 0/1 grid."""
    from brevitas import nn as quantised
    from brevitas.quant import SignedBinaryActPerTensorConst, SignedBinaryWeightPerTensorConst

    weights = {"bias": False} | (
        {"weight_quant": SignedBinaryWeightPerTensorConst} if binary else {}
    )
    conv, linear = (
        (quantised.QuantConv3d, quantised.QuantLinear) if binary else (nn.Conv3d, nn.Linear)
    )

    def activation():
        return (
            quantised.QuantIdentity(act_quant=SignedBinaryActPerTensorConst)
            if binary
            else nn.ReLU()
        )

    return nn.Sequential(
        *([nn.BatchNorm3d(1), activation()] if binary else []),
        *(conv(1, 32, 5, 2, **weights), nn.BatchNorm3d(32), activation()),
        *(conv(32, 32, 3, **weights), nn.BatchNorm3d(32), activation(), nn.MaxPool3d(2)),
        *(nn.Flatten(), linear(6912, 128, **weights), nn.BatchNorm1d(128), activation()),
        linear(128, 10, **weights),
    )


def export_brevitas(model, x, path):
    from brevitas.export import export_qonnx

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        export_qonnx(model, torch.as_tensor(x), export_path=str(path), dynamo=False)


def _straight_through(x):
    clipped = x.clamp(-1, 1)
    return clipped + (x.sign() - clipped).detach()


class _BiRealBlock(nn.Module):
    """One convolution with a float shortcut around it (Liu et al., "Bi-Real Net")."""

    def __init__(self, channels, width, binary):
        super().__init__()
        self.binary, stride = binary, width // channels
        self.conv, self.norm = (
            nn.Conv2d(channels, width, 3, stride, 1, bias=False),
            nn.BatchNorm2d(width),
        )
        shrink = nn.AvgPool2d(2), nn.Conv2d(channels, width, 1, bias=False), nn.BatchNorm2d(width)
        self.shortcut = nn.Sequential(*shrink * (stride - 1))

    def forward(self, x):
        if not self.binary:
            return (self.norm(self.conv(x)) + self.shortcut(x)).relu()
        weights = self.conv.weight.abs().mean((1, 2, 3), keepdim=True) * _straight_through(
            self.conv.weight
        )
        sums = functional.conv2d(_straight_through(x), weights, None, self.conv.stride, 1)
        return self.norm(sums) + self.shortcut(x)


def resnet18(binary=True, width=64):
    widths = [width * 2 ** (block // 4) for block in range(16)]
    return nn.Sequential(
        *(nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width), nn.MaxPool2d(3, 2, 1)),
        *(_BiRealBlock(a, b, binary) for a, b in zip([width, *widths], widths, strict=False)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, 1000)),
    )
