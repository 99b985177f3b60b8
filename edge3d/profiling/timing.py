"""Times several functions fairly on a machine whose speed drifts."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

_TURN_SECONDS = 0.02
_MIN_TURNS = 5

Key = TypeVar("Key")


@dataclass(frozen=True)
class Latency:
    """Seconds for one call."""

    min: float
    median: float
    mean: float
    p90: float
    p99: float
    calls: int
    quantiles: list[float] = field(repr=False)  # Evenly spaced. Too many to print.

    @classmethod
    def of(cls, seconds: list[float]) -> "Latency":
        least, median, p90, p99 = np.percentile(seconds, [0, 50, 90, 99]).tolist()
        quantiles = np.quantile(seconds, np.linspace(0, 1, 1000), method="nearest").tolist()
        return cls(least, median, float(np.mean(seconds)), p90, p99, len(seconds), quantiles)


def time_interleaved(
    calls: Mapping[Key, Callable[[], object]], seconds: float
) -> dict[Key, list[float]]:
    """Each call's times. They take short turns for about `seconds` in all, so that noise falls on
    them alike. A turn's first call only warms the caches, and is not counted."""
    times: dict[Key, list[float]] = {name: [] for name in calls}
    deadline, turns = time.perf_counter() + seconds, 0
    while calls and (turns < _MIN_TURNS or time.perf_counter() < deadline):
        turns += 1
        for name, call in calls.items():
            call()
            end = started = time.perf_counter()
            while end - started < _TURN_SECONDS:
                start = time.perf_counter()
                call()
                end = time.perf_counter()
                times[name].append(end - start)
    return times
