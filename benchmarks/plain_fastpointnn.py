"""FastPointNN in plain torch, as it is written without edge3d. It shares a Classifier's weights."""

import torch
from torch import Tensor, nn

from edge3d.nn import EdgeConv
from edge3d_train.models.fastpointnn import Classifier


def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    rows = torch.arange(len(xyz), device=xyz.device)
    gaps = torch.full_like(xyz[..., 0], torch.inf)
    chosen = [torch.zeros_like(rows)]
    for _ in range(count - 1):
        gaps = torch.minimum(gaps, (xyz - xyz[rows, chosen[-1]][:, None]).square().sum(2))
        chosen.append(gaps.argmax(1))
    return torch.stack(chosen, 1)


def _take(rows: Tensor, indices: Tensor) -> Tensor:
    if len(rows) == 1:  # The runtimes' quickest gather.
        return rows[0].index_select(0, indices.flatten()).reshape(*indices.shape, -1)
    return rows[
        torch.arange(len(rows), device=rows.device).reshape(-1, *[1] * (indices.ndim - 1)), indices
    ]


def _nearest(xyz: Tensor, queries: Tensor, k: int) -> Tensor:
    return (2 * queries @ xyz.transpose(1, 2) - xyz.square().sum(2)[:, None]).topk(k).indices


def _folded(weights: Tensor, norm: nn.Module) -> nn.Linear:
    layer = nn.Linear(*weights.shape[::-1], bias=False)
    layer.weight.data = weights.detach().clone()
    return nn.utils.fuse_linear_bn_eval(layer.eval(), norm)


def _folded_mlp(block: nn.Sequential) -> list[nn.Module]:
    pairs = zip(block[0::4], block[1::4], strict=True)
    return [part for layer, norm in pairs for part in (_folded(layer.weight, norm), nn.ReLU())]


class _PlainEdgeConv(nn.Module):
    def __init__(self, source: EdgeConv, per_point: bool) -> None:
        super().__init__()
        self.per_point = per_point
        self.first = _folded(
            torch.cat([source.centre.weight, source.neighbour.weight], 1), source.norms[0]
        )
        self.second = _folded(source.layers[0].weight, source.norms[1])

    def forward(self, features: Tensor, centres: Tensor, neighbours: Tensor) -> Tensor:
        if self.per_point:
            own, other = self.first.weight.chunk(2, 1)
            edges = (
                _take(features @ other.T, neighbours)
                + (centres @ (own - other).T + self.first.bias)[:, :, None]
            )
        else:
            offsets = _take(features, neighbours) - centres[:, :, None]
            edges = self.first(torch.cat([centres[:, :, None].expand_as(offsets), offsets], 3))
        return self.second(edges.relu()).relu().amax(2)


class PlainFastPointNN(nn.Module):
    """With batch norm folded. Given `samples` from another FPS, it does none of its own."""

    def __init__(self, source: Classifier, per_point: bool = False) -> None:
        super().__init__()
        self.fine = _PlainEdgeConv(source.encoder.fine, per_point)
        self.coarse = _PlainEdgeConv(source.encoder.coarse, per_point)
        self.mlp = nn.Sequential(
            *_folded_mlp(source.mlp), _folded(source.widen.weight, source.widen_norm), nn.ReLU()
        )
        self.head = nn.Sequential(*_folded_mlp(source.head), source.scores)

    def forward(self, xyz: Tensor, samples: Tensor | None = None) -> Tensor:
        dtype = self.fine.first.weight.dtype
        centres = _take(xyz, farthest_point_sample(xyz, 512) if samples is None else samples)
        features = self.fine(xyz.to(dtype), centres.to(dtype), _nearest(xyz, centres, 20))
        if samples is None:
            again = farthest_point_sample(centres, 128)
            queries, own = _take(centres, again), _take(features, again)
        else:
            queries, own = centres[:, :128], features[:, :128]
        return self.head(
            self.mlp(self.coarse(features, own, _nearest(centres, queries, 15))).amax(1)
        )
