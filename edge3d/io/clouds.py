"""Preparing clouds for a network."""

from collections.abc import Sequence

import numpy as np


def pad_clouds(clouds: Sequence[np.ndarray]) -> np.ndarray:
    """One float32 batch [B, N, C], filled up with absent points."""
    batch = np.full((len(clouds), max(map(len, clouds)), clouds[0].shape[1]), np.nan, np.float32)
    for row, cloud in zip(batch, clouds, strict=True):
        row[: len(cloud)] = cloud
    return batch


def recentred(clouds: np.ndarray) -> np.ndarray:
    """Moves each cloud of [..., N, 3 + fields] that lies far from the origin onto it, in float64.

    Float32 would move points in map coordinates by up to 25 cm. A cloud near the origin loses
    nothing that matters and stays put, so it gives the same result in either type.
    """
    # NumPy reduces a long last axis far faster than a short one.
    planes = np.ascontiguousarray(np.swapaxes(clouds[..., :3], -1, -2), np.float64)
    low, high = planes.min(-1, keepdims=True), planes.max(-1, keepdims=True)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        present = np.isfinite(planes).all(-2, keepdims=True)
        low = planes.min(-1, keepdims=True, where=present, initial=np.inf)
        high = planes.max(-1, keepdims=True, where=present, initial=-np.inf)
    with np.errstate(invalid="ignore"):
        centre, size = (low + high) / 2, (high - low).max(-2, keepdims=True)
        is_far = np.abs(centre).max(-2, keepdims=True) > 4 * size
    if not is_far.any():
        return clouds
    moved = clouds.astype(np.float64)
    moved[..., :3] -= np.swapaxes(np.where(is_far, centre, 0), -1, -2)
    return moved


def y_up_to_z_up(points: np.ndarray) -> np.ndarray:
    """A quarter turn about x."""
    return points[..., [0, 2, 1]] * np.array([1, -1, 1], points.dtype)
