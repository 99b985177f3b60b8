"""How many values a row of a headerless table has, from the period with which they repeat.

A value resembles the one a row later, which is in the same column, more than it resembles any in
between. So the autocorrelation of the flat values peaks at the width and at its multiples.
"""

import numpy as np

_MAX_WIDTH = 48
_MIN_VALUES = 96
_WINDOW = 1536  # Values looked at.
_PLACES = 8  # Where the window may be taken, since a sweep can have long runs of missing returns.
# Shares of the highest peak: a lag above the first is a peak, and one between them leaves doubt.
_PEAK, _NO_PEAK = 0.85, 0.7
_SIGNIFICANT = 6  # Standard errors.


def row_width(values: np.ndarray) -> int | None:
    """None if the columns are too alike to tell, or the rows too few."""
    if len(values) < _MIN_VALUES or not len(features := _features(_fullest_window(values))):
        return None
    lags = min(_MAX_WIDTH, features.shape[1] // 3)
    pairs = features[:, lags:].size
    # At lags 1, 2 and so on.
    correlation = np.sum([np.correlate(row[1:], row[:-lags]) for row in features], 0) / pairs
    highest = correlation.max()
    if highest < _SIGNIFICANT / np.sqrt(pairs):
        return None
    width = int(np.argmax(correlation >= _PEAK * highest)) + 1
    rivals = np.flatnonzero(correlation > _NO_PEAK * highest) + 1
    return None if width < 3 or (rivals % width).any() else width


def _fullest_window(values: np.ndarray) -> np.ndarray:
    places = min(_PLACES, len(values) // _WINDOW) or 1
    windows = values[: len(values) // places * places].reshape(places, -1)[:, :_WINDOW]
    windows = np.where(np.isfinite(windows), windows, 0)
    return windows[np.count_nonzero(windows, axis=1).argmax()]


def _features(values: np.ndarray) -> np.ndarray:
    """Standardised rows that tell columns apart by their level, spread and being whole numbers."""
    ranks = np.searchsorted(np.sort(values), values).astype(np.float32)
    features = np.stack([ranks, np.abs(ranks - len(values) / 2), values == np.round(values)])
    features -= features.mean(1, keepdims=True)
    spreads = np.sqrt(np.square(features).mean(1, keepdims=True))
    # A few whole numbers among measurements are chance, and say nothing about their column.
    is_telling = spreads[:, 0] > (0, 0, 0.2)
    return features[is_telling] / spreads[is_telling]
