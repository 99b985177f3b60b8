"""Edge convolution (Wang et al., "Dynamic Graph CNN"), on channel-last features."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from edge3d.errors import Error
from edge3d.nn.binary import BinaryLinear


class FeatureNorm(nn.BatchNorm1d):
    """Batch norm over the last axis of a tensor of any rank."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.reshape(-1, x.shape[-1])).reshape(x.shape)


def gather_rows(rows: Tensor, indices: Tensor) -> Tensor:
    """rows [B, N, C] at indices [B, ...]: [B, ..., C]."""
    if torch.onnx.is_in_onnx_export():
        return torch.onnx.ops.symbolic(
            "GatherND",
            [rows, indices.unsqueeze(-1)],
            {"batch_dims": 1},
            dtype=rows.dtype,
            shape=(*indices.shape, rows.shape[2]),
        )
    starts = torch.arange(len(rows), device=rows.device)[:, None] * rows.shape[1]
    picked = rows.flatten(0, 1).index_select(0, (indices.flatten(1) + starts).flatten())
    return picked.reshape(*indices.shape, rows.shape[2])


def max_over(x: Tensor, axis: int) -> Tensor:
    # max() has the quicker gradient, and amax() exports without an ArgMax.
    return (
        x.max(axis).values
        if x.requires_grad and not torch.compiler.is_exporting()
        else x.amax(axis)
    )


class EdgeConv(nn.Module):
    """For each centre i, the maximum over its neighbours j of an MLP of (x_i, x_j - x_i).

    The first layer is linear, so it is applied to each point and not to each edge:
    W1 x_i + W2 (x_j - x_i) = (W1 - W2) x_i + W2 x_j.

    Args:
        channels: of the input.
        widths: of the layers. Each has batch norm and a ReLU.
        binary: make the layers binary. An edge is then W1 sign(x_i) + W2 sign(x_j), because
            sign(x_j - x_i) could be neither applied to each point nor gathered as bits. The output
            is pooled and then normalised, ready for the next layer's sign.
        real_first: keep a binary EdgeConv's first layer real, as coordinates need.
    """

    def __init__(
        self, channels: int, widths: Sequence[int], binary: bool = False, real_first: bool = False
    ) -> None:
        super().__init__()
        if not widths:
            raise Error("an EdgeConv needs the width of at least one layer.")
        self.binary, self.has_binary_edges = binary, binary and not real_first
        first = BinaryLinear if self.has_binary_edges else nn.Linear
        self.centre: Any = first(channels, widths[0], bias=False)
        self.neighbour: Any = first(channels, widths[0], bias=False)
        later = BinaryLinear if binary else nn.Linear
        self.layers = nn.ModuleList(later(*pair, bias=False) for pair in itertools.pairwise(widths))
        self.norms = nn.ModuleList(map(FeatureNorm, widths))

    def forward(
        self, features: Tensor, neighbours: Tensor, centres: Tensor | None = None
    ) -> Tensor:
        """Gives [B, Q, widths[-1]].

        Args:
            features: [B, N, channels].
            neighbours: int64 [B, Q, k], into the features.
            centres: their features, [B, Q, channels]. By default, every point is one.
        """
        centres = features if centres is None else centres
        if self.has_binary_edges:
            # Unscaled, so that an edge is a whole number and its sign is exact. Batch norm follows.
            for_centres, for_neighbours = self.centre.sums(centres), self.neighbour.sums(features)
        else:
            for_centres = nn.functional.linear(centres, self.centre.weight - self.neighbour.weight)
            for_neighbours = self.neighbour(features)
        edges = gather_rows(for_neighbours, neighbours) + for_centres.unsqueeze(2)

        for norm, layer in zip(self.norms, self.layers, strict=False):
            edges = layer(norm(edges) if self.binary else norm(edges).relu())
        if self.binary:
            return self.norms[-1](max_over(edges, 2))
        return max_over(self.norms[-1](edges), 2).relu()
