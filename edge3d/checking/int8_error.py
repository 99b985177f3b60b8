"""Holds an int8 engine to its float model.

Eight bits cover only the range of the data that they were calibrated on, so this takes real inputs
alone, and measures the error over all of them together.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge3d.backends.base import Feeds
from edge3d.checking.compare import Network, Outputs, peaks_agree
from edge3d.terminal import track

USUAL_LIMIT = 0.05


@dataclass(frozen=True)
class Int8Comparison:
    items: int
    error: float  # See `output_error`.
    median_error: float  # Of each input alone.
    label_agreement: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance

    @property
    def fault(self) -> str | None:
        return None if self.passed else str(self)

    def __str__(self) -> str:
        return (
            f"on {self.items} real inputs the outputs move by {self.error:.1%} of their spread "
            f"(limit {self.tolerance:.1%})"
        )


def compare_int8(
    actual: Network, expected: Network, inputs: Sequence[Feeds], limit: float
) -> Int8Comparison:
    got, wanted = zip(*((actual(x), expected(x)) for x in track(inputs, "Comparing")), strict=True)
    return Int8Comparison(
        len(inputs),
        output_error(got, wanted),
        statistics.median(output_error([x], [y]) for x, y in zip(got, wanted, strict=True)),
        statistics.mean(map(peaks_agree, got, wanted)),
        limit,
    )


def output_error(actual: Sequence[Outputs], expected: Sequence[Outputs]) -> float:
    """Of the worst output: its root-mean-square error over its standard deviation.

    For labels and indices, the share that differ.
    """
    outputs = zip(zip(*actual, strict=True), zip(*expected, strict=True), strict=True)
    return max(_error(got, wanted) for got, wanted in outputs)


def _error(actual: Outputs, expected: Outputs) -> float:
    if [x.shape for x in actual] != [x.shape for x in expected]:
        return math.inf
    got, wanted = np.concatenate(actual, None), np.concatenate(expected, None)
    if wanted.dtype.kind != "f":
        return np.count_nonzero(got != wanted) / max(wanted.size, 1)
    defined = np.isfinite(wanted)
    got, wanted = got[defined].astype(np.float64), wanted[defined].astype(np.float64)
    if np.array_equal(got, wanted):
        return 0.0
    error = math.sqrt(np.square(got - wanted).mean()) / (wanted.std() or 1e-30)
    return float(error) if math.isfinite(error) else math.inf
