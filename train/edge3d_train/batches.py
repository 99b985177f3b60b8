"""Batches of single objects, gathered and augmented on the device that trains."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edge3d_train.augment import Augmentation
from edge3d_train.hardware import sent


class Drawn(NamedTuple):
    points: Tensor  # [B, N, 3 + fields]
    sources: Tensor  # [B, N]: each point's index among all the clouds' points.
    on_object: Tensor  # [B, N]: neither absent nor a stray.


class Clouds:
    def __init__(self, clouds: list[np.ndarray], device: torch.device) -> None:
        self._points = sent(np.concatenate(clouds), device)
        self._counts = np.array([len(cloud) for cloud in clouds])
        self._starts = np.cumsum(self._counts) - self._counts

    def draw(
        self, rows: np.ndarray, augmentation: Augmentation, normals: slice | None = None
    ) -> Drawn:
        """On a GPU every batch is as wide as the largest cloud, so that steps can be replayed."""
        device = self._points.device
        width = (self._counts if self._points.is_cuda else self._counts[rows]).max()
        starts, counts = (sent(x[rows, None], device) for x in (self._starts, self._counts))
        places = torch.arange(width, device=device)
        first = torch.randint_like(counts, 2**31) if augmentation.shuffle else 0
        sources = starts + (places + first) % counts
        points = torch.where((places < counts)[..., None], self._points[sources], math.nan)
        points, on_object = augmentation.apply(points, normals)
        return Drawn(points, sources, on_object)
