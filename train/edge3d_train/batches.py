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
        """On a GPU every batch is as wide as the largest cloud, so that steps can be replayed. A
        CPU draws clouds of like size together, and so spends little on padding."""
        if self._points.is_cuda:
            return self._draw(rows, self._counts.max(), augmentation, normals)
        counts = self._counts[rows]
        shape, octaves = (len(rows), counts.max()), np.ceil(np.log2(counts))
        batch = Drawn(
            self._points.new_full((*shape, self._points.shape[1]), math.nan),
            torch.zeros(shape, dtype=torch.int64),
            torch.zeros(shape, dtype=torch.bool),
        )
        for octave in np.unique(octaves):
            alike = np.flatnonzero(octaves == octave)
            drawn = self._draw(rows[alike], counts[alike].max(), augmentation, normals)
            for whole, part in zip(batch, drawn, strict=True):
                whole[alike, : part.shape[1]] = part
        return batch

    def _draw(
        self, rows: np.ndarray, width: int, augmentation: Augmentation, normals: slice | None
    ) -> Drawn:
        device = self._points.device
        starts, counts = (sent(x[rows, None], device) for x in (self._starts, self._counts))
        places = torch.arange(width, device=device)
        first = torch.randint_like(counts, 2**31) if augmentation.shuffle else 0
        sources = starts + (places + first) % counts
        points = torch.where((places < counts)[..., None], self._points[sources], math.nan)
        points, on_object = augmentation.apply(points, normals)
        return Drawn(points, sources, on_object)
