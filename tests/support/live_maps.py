"""The layout of sparse maps, from plugins/ops/live_cells/live_cells.h."""

import numpy as np


def live_map(is_live):
    """From bool [B, *size]."""
    flat = is_live.reshape(len(is_live), -1)
    planes = np.full((len(flat), 2, flat.shape[1]), -1, np.int32)
    for item, flags in zip(planes, flat, strict=True):
        cells = np.flatnonzero(flags)
        item[0, cells], item[1, : len(cells)] = np.arange(len(cells)), cells
    return planes.reshape(len(flat), 2, *is_live.shape[1:])


def as_rows(values, is_live):
    """From channel-last values. Rows that no kernel may read are NaN."""
    rows = np.full(values.shape, np.nan, np.float32)
    for item, cells, flags in zip(rows, values, is_live, strict=True):
        item.reshape(-1, values.shape[-1])[: flags.sum()] = cells[flags]
    return rows


def scenes(size, rng):
    """Which cells are live in a scattered, an empty and a full map."""
    return rng.random((3, *size)) < np.reshape([0.3, 0, 1], (3, *[1] * len(size)))
