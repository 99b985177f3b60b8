"""Chooses a layer's 8-bit input levels and weights, for edge3d's own kernels."""

from dataclasses import dataclass

import numpy as np

from edge3d.compiler.passes.precision.int8.calibration import Record
from edge3d.compiler.passes.precision.int8.units import Linear
from edge3d.ops.int8_mlp import BUDGET, budget_groups

LEVELS = 255
_ROWS_FOR_OWN_RANGES = 1000  # With fewer, a channel's own extremes say little.
_HEADROOM = 1.5  # Nor have the largest values been seen yet.
_NARROWEST = 1 / 64  # A channel's range, beside the widest.
_DAMPING = 0.01


@dataclass(frozen=True)
class Int8Linear:
    """weights @ round(x / step + zero) * scale + bias"""

    step: np.ndarray  # [channels], as is zero.
    zero: np.ndarray
    weights: np.ndarray  # int8 [out_channels, channels]
    scale: np.ndarray  # [out_channels], as is bias.
    bias: np.ndarray
    slope: float


def round_layer(layer: Linear, seen: Record) -> Int8Linear:
    rows = np.concatenate(seen.samples)
    below, above = (_reach(x, len(rows)) for x in (-seen.low, seen.high))
    step = np.where(below + above > 0, below + above, 1) / LEVELS
    zero = np.rint(below / step)

    exact = layer.weights * step
    groups = np.eye(len(step) + 2, dtype=np.float32)[budget_groups(len(step)), : len(step) // 8 + 2]
    fullest = np.maximum(exact.clip(0) @ groups, -exact.clip(None, 0) @ groups).max(1)
    scale = np.where(fullest > 0, fullest, 1) / (BUDGET - 1)

    mean = rows.sum(0, np.float64) / max(len(rows), 1) / step
    weights = _rounded(exact / scale[:, None], (rows / step - mean).astype(np.float32))
    # The average input gives what it gave before.
    bias = layer.bias + exact @ mean - scale * (weights @ (mean + zero))
    return Int8Linear(step, zero, weights, scale, bias, layer.slope)


def _reach(extremes: np.ndarray, row_count: int) -> np.ndarray:
    """Each channel gets the geometric mean of its own range and the widest.

    A quiet channel then has finer steps, and still room for more than the calibration showed.
    """
    widest = float(extremes.max())
    if row_count < _ROWS_FOR_OWN_RANGES:
        return np.full(extremes.shape, widest * _HEADROOM)
    return np.sqrt(np.maximum(extremes, widest * _NARROWEST) * widest)


def _rounded(exact: np.ndarray, centred_rows: np.ndarray) -> np.ndarray:
    """Rounds one input channel's weights at a time, within what is left of their group's budget.

    Later channels make up for each error as far as they are correlated with that one, as in GPTQ
    (Frantar et al., 2023).
    """
    channels = exact.shape[1]
    covariance = (centred_rows.T @ centred_rows).astype(np.float64)
    # Few rows show correlations that are not there.
    damping = (_DAMPING + channels / max(len(centred_rows), 1)) * covariance.trace() / channels
    covariance += np.eye(channels) * (damping or 1)
    upper = np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]
    shares = np.ascontiguousarray((upper / upper.diagonal()).T, np.float32)

    groups, columns = budget_groups(channels), np.ascontiguousarray(exact.T, np.float32)
    left = np.full((groups.max() + 1, 2, len(exact)), BUDGET, np.float32)
    rounded, errors = np.empty(columns.shape, np.int8), np.empty_like(columns)
    for channel, (column, group) in enumerate(zip(columns, groups, strict=True)):
        below, above = left[group]
        wanted = column + shares[channel, :channel] @ errors[:channel]
        rounded[channel] = chosen = np.rint(wanted).clip(-below, np.minimum(above, 127))
        errors[channel] = column - chosen
        left[group] -= (-chosen).clip(0), chosen.clip(0)
    return rounded.T
