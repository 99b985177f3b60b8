"""Profiles an engine beside the float network that it replaces."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge3d import backends
from edge3d.backends.base import DeviceTimes, Feeds, LayerTime, ShapeRange
from edge3d.builder import make_plan
from edge3d.engine import Engine
from edge3d.errors import explained
from edge3d.lowering import lower_baseline
from edge3d.manifest import Manifest
from edge3d.model_file import ModelFile
from edge3d.profiling.footprint import Footprint, measure_footprint
from edge3d.profiling.timing import Latency, time_interleaved


@dataclass(frozen=True)
class EngineProfile:
    name: str
    latency: Latency  # Of a call from Python, with NumPy arrays in and out.
    throughput: float  # Batch items a second.
    device: DeviceTimes | None
    layers: list[LayerTime]
    file_bytes: int
    weight_bytes: int
    activation_bytes: int
    footprint: Footprint


def baseline_plans(model: ModelFile, engine: Engine, feeds: Feeds) -> dict[str, bytes]:
    """On the engine's back end: fp32, and on a GPU fp16 too."""
    backend = backends.choose(engine.manifest.backend)
    shapes = {name: x.shape for name, x in feeds.items()}
    precisions = {"fp32": False} | ({"fp16": True} if engine.runner.device_name else {})
    with explained(f"cannot build a baseline from {model.path}"):
        return {
            f"float {name}": make_plan(
                lower_baseline(model.proto, fp16=fp16),
                backend,
                model,
                Path(),
                ShapeRange(shapes, shapes, shapes),
                fp16=fp16,
            )
            for name, fp16 in precisions.items()
        }


def profile_plans(
    plans: dict[str, bytes], inputs: Sequence[Feeds], threads: int, seconds: float
) -> list[EngineProfile]:
    """Every engine takes the inputs in rotation, so no branch predictor can learn one by heart."""
    engines = {name: Engine.from_plan(plan, threads) for name, plan in plans.items()}
    times = time_interleaved({name: _caller(engines[name], inputs) for name in plans}, seconds)
    feeds = inputs[0]
    batch = len(next(iter(feeds.values())))

    def profile_of(name: str, engine: Engine, manifest: Manifest) -> EngineProfile:
        latency = Latency.of(times[name])
        return EngineProfile(
            name,
            latency,
            batch / latency.mean,
            engine.runner.device_times(feeds),
            engine.runner.layer_times(feeds),
            len(plans[name]),
            manifest.weight_bytes,
            manifest.activation_bytes * batch,
            measure_footprint(plans[name], feeds, threads),
        )

    return [profile_of(name, engine, engine.manifest) for name, engine in engines.items()]


def _caller(engine: Engine, inputs: Sequence[Feeds]) -> Callable[[], object]:
    if len(inputs[0]) > 1:
        feeds = itertools.cycle(inputs)
        return lambda: engine.run(next(feeds))
    arrays = itertools.cycle([x for feeds in inputs for x in feeds.values()])
    return lambda: engine(next(arrays))
