"""Keeps an input's shape steady while its point count varies, so that a CUDA graph replays."""

import math
from typing import Any

from edge3d.manifest import POINTS_FIRST, USUAL_POINTS, Manifest, Port

_STEADY_CALLS = 8  # After this many with one count, padding would only waste work.


class Padding:
    """Chooses the shape in which one input is run. The rows that it adds are absent."""

    def __init__(self, port: Port, manifest: Manifest) -> None:
        sides = [size for x in manifest.outputs for size in x.shape[1:]]
        self._is_allowed = (
            port.absent_rows_safe
            and port.layout == POINTS_FIRST
            and isinstance(port.shape[1], str)
            # No output, and no other input, has a row for each point.
            and all(isinstance(size, int) for size in sides)
            and sum(x.is_cloud for x in manifest.inputs) == 1
        )
        self._rows = self._last_count = self._repeats = 0

    def shape_for(self, shape: tuple[int, ...], most_rows: int | None = None) -> tuple[int, ...]:
        if not self._is_allowed:
            return shape
        batch, count, width = shape
        self._repeats = self._repeats + 1 if count == self._last_count else 0
        if not self._last_count or self._repeats >= _STEADY_CALLS:
            self._rows = count
        elif not count <= self._rows <= 2 * max(count, USUAL_POINTS):
            self._rows = max(count + count // 8, USUAL_POINTS)
        self._last_count = count
        return batch, max(count, min(self._rows, most_rows or self._rows)), width


def fill(padded: Any, array: Any) -> None:
    """Both are NumPy arrays, or both torch tensors."""
    if padded.shape == array.shape:
        padded[...] = array
    else:
        padded[:, : array.shape[1]], padded[:, array.shape[1] :] = array, math.nan
