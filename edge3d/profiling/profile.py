"""Profiles several engines in one run."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge3d.backends.base import DeviceTimes, LayerTime
from edge3d.profiling.contenders import Contender
from edge3d.profiling.footprint import Footprint, measure_footprint
from edge3d.profiling.timing import Latency, time_interleaved

SLOWEST_BATCH_SECONDS = 0.25


@dataclass(frozen=True)
class EngineProfile:
    name: str
    backend: str
    shapes: str
    latency: Latency  # Of a call from Python, with NumPy arrays in and out.
    throughput: float  # Batch items a second.
    throughput_by_batch: dict[int, float]
    device: DeviceTimes | None
    layers: list[LayerTime]
    file_bytes: int
    weight_bytes: int
    activation_bytes: int
    footprint: Footprint


def profile_together(
    contenders: Sequence[Contender], other_batches: Sequence[int], threads: int, seconds: float
) -> list[EngineProfile]:
    latencies = _latencies(dict(enumerate(contenders)), seconds)
    by_batch = [{x.batch: x.batch / latencies[i].mean} for i, x in enumerate(contenders)]
    for batch in other_batches:
        resized = {
            i: _with_batch(x, batch)
            for i, x in enumerate(contenders)
            if batch != x.batch
            and x.takes_batch(batch)
            and batch / by_batch[i][x.batch] < SLOWEST_BATCH_SECONDS
        }
        for i, latency in _latencies(resized, seconds / 4).items():
            by_batch[i][batch] = batch / latency.mean
    return [_profile(x, latencies[i], by_batch[i], threads) for i, x in enumerate(contenders)]


def _latencies(contenders: dict[int, Contender], seconds: float) -> dict[int, Latency]:
    times = time_interleaved({key: x.caller() for key, x in contenders.items()}, seconds)
    return {key: Latency.of(times[key]) for key in contenders}


def _with_batch(contender: Contender, batch: int) -> Contender:
    """The same items, regrouped, and repeated if there are too few."""
    inputs = contender.inputs
    items = {name: np.concatenate([feeds[name] for feeds in inputs]) for name in inputs[0]}
    groups = np.arange(max(len(inputs) * contender.batch // batch, 1) * batch).reshape(-1, batch)
    regrouped = [
        {name: x.take(rows, axis=0, mode="wrap") for name, x in items.items()} for rows in groups
    ]
    return dataclasses.replace(contender, inputs=regrouped)


def _profile(
    contender: Contender, latency: Latency, by_batch: dict[int, float], threads: int
) -> EngineProfile:
    engine, feeds = contender.engine, contender.inputs[0]
    return EngineProfile(
        contender.name,
        engine.manifest.backend,
        ",".join(f"{name}:{'x'.join(map(str, x.shape))}" for name, x in feeds.items()),
        latency,
        by_batch[contender.batch],
        dict(sorted(by_batch.items())),
        engine.runner.device_times(feeds),
        engine.runner.layer_times(feeds),
        len(contender.plan),
        engine.manifest.weight_bytes,
        engine.manifest.activation_bytes * contender.batch,
        measure_footprint(contender.plan, feeds, threads),
    )
