"""PointNet, PointNet++ and DGCNN in the style of research code, with no edge3d in them."""

import itertools

import torch
from torch import nn
from torch.nn import functional


def square_distance(a, b):
    return (a**2).sum(-1)[:, :, None] - 2 * a @ b.transpose(1, 2) + (b**2).sum(-1)[:, None]


def index_points(points, idx):
    rows = torch.arange(points.shape[0]).view(-1, *[1] * (idx.ndim - 1)).expand_as(idx)
    return points[rows, idx]


def farthest_point_sample(xyz, npoint):
    batch, count, _ = xyz.shape
    chosen, gaps = [], torch.full_like(xyz[..., 0], 1e10)
    current = torch.randint(0, count, (batch,))
    for _ in range(npoint):
        chosen.append(current)
        gaps = torch.minimum(gaps, ((xyz - index_points(xyz, current[:, None])) ** 2).sum(-1))
        current = gaps.argmax(-1)
    return torch.stack(chosen, 1)


def query_ball_point(radius, nsample, xyz, new_xyz):
    count = xyz.shape[1]
    numbers = torch.where(square_distance(new_xyz, xyz) > radius**2, count, torch.arange(count))
    first = numbers.sort(-1)[0][:, :, :nsample]
    return torch.where(first == count, first[:, :, :1], first)


def knn(x, k):
    lengths = (x**2).sum(1, keepdim=True)
    closeness = 2 * x.transpose(1, 2) @ x - lengths - lengths.transpose(1, 2)
    return closeness.topk(k, dim=-1)[1]


def edge_features(x, k):
    batch, channels, count = x.shape
    flat = (knn(x, k) + torch.arange(batch).view(-1, 1, 1) * count).view(-1)
    rows = x.transpose(2, 1).contiguous()
    neighbours = rows.view(batch * count, -1)[flat, :].view(batch, count, k, channels)
    centres = rows.view(batch, count, 1, channels).repeat(1, 1, k, 1)
    return torch.cat((neighbours - centres, centres), 3).permute(0, 3, 1, 2).contiguous()


def shared_mlp(*widths, rank=2, activation=nn.ReLU):
    conv, norm = getattr(nn, f"Conv{rank}d"), getattr(nn, f"BatchNorm{rank}d")
    return nn.Sequential(
        *(x for a, b in itertools.pairwise(widths) for x in (conv(a, b, 1), norm(b), activation()))
    )


def head(width, classes):
    hidden = [
        (nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU(), nn.Dropout())
        for a, b in ((width, 512), (512, 256))
    ]
    return nn.Sequential(*itertools.chain(*hidden), nn.Linear(256, classes))


class SetAbstraction(nn.Module):
    def __init__(self, samples, channels, scales):
        super().__init__()
        self.samples, self.balls = samples, [scale[:2] for scale in scales]
        self.mlps = nn.ModuleList(shared_mlp(channels + 3, *widths) for *_, widths in scales)

    def forward(self, xyz, features):
        xyz = xyz.permute(0, 2, 1)
        centres = index_points(xyz, farthest_point_sample(xyz, self.samples))
        pooled = []
        for (radius, k), mlp in zip(self.balls, self.mlps, strict=True):
            ball = query_ball_point(radius, k, xyz, centres)
            group = index_points(xyz, ball) - centres.view(xyz.shape[0], self.samples, 1, 3)
            if features is not None:
                group = torch.cat([group, index_points(features.permute(0, 2, 1), ball)], -1)
            pooled.append(torch.max(mlp(group.permute(0, 3, 2, 1)), 2)[0])
        return centres.permute(0, 2, 1), torch.cat(pooled, 1)


class PointNet2(nn.Module):
    def __init__(self, classes=40, multi_scale=False):
        super().__init__()
        fine, coarse = [(0.2, 16, (16, 16, 32))], [(0.4, 32, (32, 32, 64))]
        if multi_scale:
            fine = [(0.1, 8, (8, 8, 16)), *fine, (0.4, 64, (16, 24, 32))]
            coarse = [(0.2, 16, (16, 16, 32)), *coarse, (0.8, 64, (32, 32, 64))]
        self.fine = SetAbstraction(128, 0, fine)
        self.coarse = SetAbstraction(32, sum(scale[2][-1] for scale in fine), coarse)
        self.whole = shared_mlp(sum(scale[2][-1] for scale in coarse) + 3, 64, 128, 256, rank=1)
        self.head = head(256, classes)

    def forward(self, xyz):
        x = self.whole(torch.cat(self.coarse(*self.fine(xyz, None)), 1))
        return functional.log_softmax(self.head(x.max(2)[0]), -1)


class DGCNN(nn.Module):
    def __init__(self, classes=40, k=20):
        super().__init__()
        self.k = k
        leaky = {"activation": lambda: nn.LeakyReLU(0.2)}
        self.edges = nn.ModuleList(
            shared_mlp(2 * a, b, **leaky) for a, b in itertools.pairwise((3, 16, 16, 32, 64))
        )
        self.widen = shared_mlp(128, 256, rank=1, **leaky)
        self.head = head(512, classes)

    def forward(self, x):
        stages = []
        for edge in self.edges:
            stages.append(x := edge(edge_features(x, self.k)).max(dim=-1)[0])
        x = self.widen(torch.cat(stages, 1))
        pools = functional.adaptive_max_pool1d(x, 1), functional.adaptive_avg_pool1d(x, 1)
        return self.head(torch.cat(pools, 1).view(x.size(0), -1))


class PointNet(nn.Module):
    """Without its two alignment networks."""

    def __init__(self, classes=40):
        super().__init__()
        self.mlp, self.head = shared_mlp(3, 64, 64, 64, 128, 1024, rank=1), head(1024, classes)

    def forward(self, x):
        return self.head(self.mlp(x).max(2)[0])
