"""Convolutions over only the occupied cells of a grid, which is how a detector trains.

After Graham et al., "Submanifold Sparse Convolutional Networks" (2018). Features are rows [N, C],
one for each occupied cell, and a table names the rows under each cell's window.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from edge3d_train.hardware import sent


@dataclass(frozen=True)
class Cells:
    places: Tensor  # [N, 3]: the cloud, x and y of each occupied cell.
    rows: Tensor  # [B, X + 2, Y + 2]: each cell's row, or N if it is empty, with an empty border.

    @classmethod
    def at(cls, places: Tensor, shape: tuple[int, int, int]) -> tuple["Cells", Tensor]:
        """The distinct cells among `places`, in a grid of `shape`, and each place's row."""
        clouds, xs, ys = shape
        keys, row_of = ((places[:, 0] * xs + places[:, 1]) * ys + places[:, 2]).unique(
            return_inverse=True
        )
        cloud, x, y = keys // (xs * ys), keys // ys % xs, keys % ys
        rows = keys.new_full((clouds, xs + 2, ys + 2), len(keys), dtype=torch.int32)
        rows[cloud, x + 1, y + 1] = torch.arange(len(keys), dtype=torch.int32, device=keys.device)
        return cls(torch.stack([cloud, x, y], 1), rows), row_of

    def halved(self) -> "Cells":
        clouds, xs, ys = self.rows.shape
        places = self.places // sent([1, 2, 2], self.places.device)
        return self.at(places, (clouds, xs // 2 - 1, ys // 2 - 1))[0]

    def windows(self, outputs: "Cells", size: int, stride: int) -> Tensor:
        """[outputs, size * size]: the rows that a convolution with a padding of 1 reads."""
        cloud, x, y = outputs.places.T[:, :, None, None]
        taps = torch.arange(size, device=x.device)
        return self.rows[cloud, x * stride + taps[:, None], y * stride + taps].flatten(1)


def convolve(x: Tensor, weight: Tensor, windows: Tensor, same_cells: bool) -> Tensor:
    """Empty cells count as zero. `same_cells` says that the outputs are the inputs' own cells."""
    if same_cells:
        return _SameCells.apply(x, weight, windows)
    return _unfolded(x, windows) @ weight.permute(2, 3, 1, 0).flatten(0, 2)


def _unfolded(x: Tensor, windows: Tensor) -> Tensor:
    taps = functional.pad(x, (0, 0, 0, 1)).index_select(0, windows.flatten().long())
    return taps.view(len(windows), windows.shape[1] * x.shape[1])


class _SameCells(torch.autograd.Function):
    """Neighbourhood is mutual, so one gather of the gradient serves both the input and the weight,
    and nothing is scattered."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, windows: Tensor) -> Tensor:
        context.save_for_backward(x, weight, windows)
        return convolve(x, weight, windows, same_cells=False)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight, windows = context.saved_tensors
        around = _unfolded(gradient, windows.flip(1))
        to_x = around @ weight.permute(2, 3, 0, 1).flatten(0, 2)
        to_weight = (around.T @ x).view(*weight.shape[2:], *weight.shape[:2])
        return to_x, to_weight.permute(2, 3, 0, 1), None
