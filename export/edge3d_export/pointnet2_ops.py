"""The interface of the CUDA-only `pointnet2_ops` package, on edge3d's operators.

After `install()`, models that import it run on a CPU or a GPU, train, and export. Three corners
differ from the original kernels, which skip points within 0.032 of the origin when sampling, leave
a point at exactly the radius out of a ball, and give index 0 for an empty ball. Here every point
can be sampled, the ball is closed, and an empty one gives the nearest point.
"""

import itertools
import sys
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edge3d import ops
from edge3d.nn.edge_conv import gather_rows


def install() -> None:
    """Makes `pointnet2_ops` and its two modules import as this one."""
    for suffix in ("", ".pointnet2_utils", ".pointnet2_modules"):
        sys.modules[f"pointnet2_ops{suffix}"] = sys.modules[__name__]


pointnet2_utils = pointnet2_modules = sys.modules[__name__]


def furthest_point_sample(xyz: Tensor, npoint: int) -> Tensor:
    return ops.fps_repeating_first(xyz, npoint).int()


def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    return ops.ball_query(xyz, new_xyz, radius, nsample).int()


def gather_operation(features: Tensor, idx: Tensor) -> Tensor:
    """[B, C, N] at [B, S]: [B, C, S]."""
    return gather_rows(features.transpose(1, 2), idx.long()).transpose(1, 2)


def grouping_operation(features: Tensor, idx: Tensor) -> Tensor:
    """[B, C, N] at [B, S, k]: [B, C, S, k]."""
    return gather_rows(features.transpose(1, 2), idx.long()).permute(0, 3, 1, 2)


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Distances, not squared, and indices: each [B, n, 3]."""
    indices, squared = ops.knn(known, unknown, 3)
    return squared.sqrt(), indices.int()


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    return (grouping_operation(features, idx) * weight.unsqueeze(1)).sum(3)


def _joined(coordinates: Tensor, features: Tensor | None, use_xyz: bool) -> Tensor:
    if features is None:
        return coordinates
    return torch.cat([coordinates, features], 1) if use_xyz else features


class QueryAndGroup(nn.Module):
    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        ball = ops.ball_query(xyz, new_xyz, self.radius, self.nsample)
        offsets = (gather_rows(xyz, ball) - new_xyz.unsqueeze(2)).permute(0, 3, 1, 2)
        return _joined(
            offsets, None if features is None else grouping_operation(features, ball), self.use_xyz
        )


class GroupAll(nn.Module):
    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(
        self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None
    ) -> Tensor:
        return _joined(xyz.transpose(1, 2), features, self.use_xyz).unsqueeze(2)


def build_shared_mlp(mlp_spec: Sequence[int], bn: bool = True) -> nn.Sequential:
    blocks = (
        [nn.Conv2d(*pair, 1, bias=not bn), *[nn.BatchNorm2d(pair[1])] * bn, nn.ReLU()]
        for pair in itertools.pairwise(mlp_spec)
    )
    return nn.Sequential(*itertools.chain.from_iterable(blocks))


class PointnetSAModuleMSG(nn.Module):
    """Set abstraction at several radii. With `npoint=None`, of the whole cloud."""

    def __init__(
        self,
        npoint: int | None,
        radii: Sequence[float],
        nsamples: Sequence[int],
        mlps: Sequence[Sequence[int]],
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__()
        self.npoint = npoint
        self.groupers = nn.ModuleList(
            GroupAll(use_xyz) if npoint is None else QueryAndGroup(*ball, use_xyz)
            for ball in zip(radii, nsamples, strict=True)
        )
        self.mlps = nn.ModuleList(
            build_shared_mlp([first + 3 * use_xyz, *rest], bn) for first, *rest in mlps
        )

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor | None, Tensor]:
        centres = (
            None
            if self.npoint is None
            else gather_rows(xyz, ops.fps_repeating_first(xyz, self.npoint))
        )
        scales = zip(self.groupers, self.mlps, strict=True)
        return centres, torch.cat(
            [mlp(group(xyz, centres, features)).amax(3) for group, mlp in scales], 1
        )


class PointnetSAModule(PointnetSAModuleMSG):
    def __init__(
        self,
        mlp: Sequence[int],
        npoint: int | None = None,
        radius: float = 0.0,
        nsample: int = 0,
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__(npoint, [radius], [nsample], [mlp], bn, use_xyz)


class PointnetFPModule(nn.Module):
    """Feature propagation. Unlike edge3d's own, its weights are inverse distances, not squared."""

    def __init__(self, mlp: Sequence[int], bn: bool = True) -> None:
        super().__init__()
        self.mlp = build_shared_mlp(mlp, bn)

    def forward(
        self,
        unknown: Tensor,
        known: Tensor | None,
        unknow_feats: Tensor | None,
        known_feats: Tensor,
    ) -> Tensor:
        if known is None:
            features = known_feats.expand(-1, -1, unknown.shape[1])
        else:
            distances, indices = three_nn(unknown, known)
            closeness = 1 / (distances + 1e-8)
            features = three_interpolate(
                known_feats, indices, closeness / closeness.sum(2, keepdim=True)
            )
        return self.mlp(_joined(features, unknow_feats, use_xyz=True).unsqueeze(3)).squeeze(3)
