"""Linear layers, with fewer passes over their weights and less of their gradient computed."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from edge3d.nn import BinaryLinear
from edge3d.nn.binary import sign
from edge3d_train.fused.conv import activate_convolve_pool
from edge3d_train.fused.parts import CHANNEL_STEP, as_affine, effective_weight, sample_of
from edge3d_train.models.fastpointnn import Classifier

_SAMPLED_POINTS = 512


class FusedBinaryLinear(BinaryLinear):
    """In these networks a batch norm follows, so alpha has no gradient. The loop keeps the weights
    within [-1, 1], so theirs needs no mask."""

    def alpha(self) -> Tensor:
        with torch.no_grad():
            return super().alpha()

    def sums(self, x: Tensor) -> Tensor:
        return functional.linear(sign(x), _UnclippedSign.apply(self.weight))


class _UnclippedSign(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, weight: Tensor) -> Tensor:
        return sign(weight.bfloat16() if torch.is_autocast_enabled("cpu") else weight)

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        return gradient


class FusedClassifier(Classifier):
    def global_features(self, x: Tensor) -> Tensor:
        if x.shape[2] % CHANNEL_STEP:
            return super().global_features(x)

        def pooled(weight: Tensor) -> Tensor:
            pixels, taps = x[:, None, None].movedim(-1, 1), weight[:, :, None, None, None]
            return activate_convolve_pool(pixels, taps, [1, 1, x.shape[1]], self.binary).flatten(1)

        if self.binary:
            return self.widen_norm(pooled(effective_weight(self.widen)))
        rows = x.flatten(0, 1)
        sample = rows.index_select(0, sample_of(len(rows), _SAMPLED_POINTS))
        scale, shift = as_affine(self.widen_norm, self.widen(sample))
        return (pooled(self.widen.weight * scale[:, None]) + shift).relu()
