"""Small networks of our own, each written in the idioms of a published one."""

import torch
from torch import nn
from torch.nn import functional

from edge3d_export import extensions

extensions.install()
import pointnet2_batch_cuda  # noqa: E402
import torch_points_kernels  # noqa: E402


class _Sample(torch.autograd.Function):
    @staticmethod
    def forward(context, xyz, count):
        taken, gaps = (
            torch.cuda.IntTensor(xyz.size(0), count),
            torch.cuda.FloatTensor(*xyz.shape[:2]),
        )
        pointnet2_batch_cuda.furthest_point_sampling_wrapper(
            *xyz.shape[:2], count, xyz, gaps, taken
        )
        return taken


def _grouped(features, ball):
    groups = torch.cuda.FloatTensor(*features.shape[:2], *ball.shape[1:], device="cuda")
    pointnet2_batch_cuda.group_points_wrapper(
        *features.shape, *ball.shape[1:], features, ball, groups
    )
    return groups


class Strided(nn.Module):
    """PointNeXt and VoteNet: dicts, an extension, N // stride samples, scaled offsets, a MaxPool;
    and PointNet++: a full sort for three neighbours."""

    def __init__(self):
        super().__init__()
        self.local = nn.Sequential(nn.Conv2d(3 + 4, 16, 1), nn.ReLU(), nn.Conv2d(16, 20, 1))
        self.skip, self.scores = nn.Conv1d(4, 20, 1), nn.Conv1d(4 + 20, 5, 1)

    def forward(self, given):
        xyz, own = given["cloud"][..., :3].contiguous(), given["cloud"].transpose(1, 2)
        taken = _Sample.apply(xyz, xyz.shape[1] // 4).long()
        centres = xyz.gather(1, taken[..., None].expand(-1, -1, 3))
        ball = torch.cuda.IntTensor(*taken.shape, 6)
        pointnet2_batch_cuda.ball_query_wrapper(*xyz.shape[:2], 0, 0.4, 6, centres, xyz, ball)
        offsets = (_grouped(xyz.mT, ball) - centres.mT[..., None]) / 0.4
        x = self.local(torch.cat([offsets, _grouped(own, ball)], 1))
        x = functional.max_pool2d(x, [1, 6]).squeeze(-1)
        x = (x + self.skip(own.gather(2, taken[:, None].expand(-1, 4, -1)))).relu().squeeze(-1)

        gaps, order = (xyz[:, :, None] - centres[:, None]).square().sum(3).sort(dim=-1)
        weights = 1 / (gaps[:, :, :3] + 0.01)
        spread = (_grouped(x, order[:, :, :3].contiguous()) * weights[:, None]).sum(3)
        return {
            "scores": self.scores(torch.cat([own, spread], 1)).log_softmax(1),
            "centres": centres,
        }


class Attentive(nn.Module):
    """RandLA-Net: a shuffle and its first part for a sample, an axis of one, attentive pooling,
    transposed convolutions; and DGCNN: a global feature repeated beside each point's."""

    def __init__(self):
        super().__init__()
        self.start, self.place = nn.Conv2d(6, 5, 1), nn.Conv2d(10, 19, 1)
        self.attention = nn.Linear(24, 24, bias=False)
        self.up, self.scores = nn.ConvTranspose2d(24 + 5, 8, 1), nn.Conv1d(16, 4, 1)

    def forward(self, cloud):
        batch, count, _ = cloud.shape
        order = torch.randperm(count)
        xyz, x = cloud[..., :3][:, order], self.start(cloud.mT[..., None])[:, :, order]
        near, gaps = torch_points_kernels.knn(xyz, xyz, 7)
        centres = xyz.mT[..., None].expand(batch, 3, count, 7)
        others = centres.gather(2, near[:, None].expand(batch, 3, count, 7))
        places = self.place(torch.cat([centres, others, centres - others, gaps[:, None]], 1)).relu()
        edges = torch.cat([places, x.expand(batch, -1, count, 7)], 1)
        weights = self.attention(edges.permute(0, 2, 3, 1)).softmax(-2).permute(0, 3, 1, 2)
        coarse = (weights * edges).sum(-1, keepdim=True)[:, :, : count // 2]

        nearest, _ = torch_points_kernels.knn(xyz[:, : count // 2], xyz, 1)
        spread = coarse.gather(2, nearest[:, None].expand(-1, 24, -1, 1))
        x = self.up(torch.cat([spread, x], 1))[:, :, order.argsort()].squeeze(-1)
        return self.scores(torch.cat([x.amax(2, keepdim=True).repeat(1, 1, count), x], 1))
