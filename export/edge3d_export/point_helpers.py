"""The sampling and grouping helpers of PointNet++ and DGCNN code, on edge3d's operators.

Each has its usual name and order of arguments.
"""

import torch
from torch import Tensor

from edge3d import ops
from edge3d.nn.edge_conv import gather_rows


def farthest_point_sample(xyz: Tensor, npoint: int) -> Tensor:
    return ops.fps_repeating_first(xyz, npoint)


def query_ball_point(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    return ops.ball_query(xyz, new_xyz, radius, nsample)


def index_points(points: Tensor, idx: Tensor) -> Tensor:
    return gather_rows(points, idx)


def knn_point(nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    return ops.knn(xyz, new_xyz, nsample)[0]


def knn(x: Tensor, k: int) -> Tensor:
    """Among the points of x, [B, C, N]."""
    rows = x.transpose(1, 2)
    return ops.knn(rows, rows, k)[0]


def get_graph_feature(x: Tensor, k: int = 20, idx: Tensor | None = None) -> Tensor:
    """(x_j - x_i, x_i), [B, 2C, N, k]."""
    rows = x.transpose(1, 2)
    neighbours = gather_rows(rows, knn(x, k) if idx is None else idx)
    centres = rows.unsqueeze(2)
    return torch.cat([neighbours - centres, centres.expand_as(neighbours)], 3).permute(0, 3, 1, 2)
