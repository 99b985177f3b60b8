"""edge3d profile"""

from argparse import Namespace
from collections.abc import Callable
from operator import attrgetter

import numpy as np

from edge3d.backends.base import Feeds
from edge3d.builder import open_source
from edge3d.classify import as_input
from edge3d.cli.output import print_json
from edge3d.engine import Engine
from edge3d.errors import Error
from edge3d.files import read_bytes
from edge3d.io import read_points, without_missing_returns
from edge3d.profiling.hardware import Hardware
from edge3d.profiling.profile import EngineProfile, baseline_plans, profile_plans
from edge3d.sample_inputs import feeds_for
from edge3d.terminal import format_bytes, format_seconds, say, table

_CLOUDS_IN_ROTATION = 32

# Title, place in an EngineProfile, and format.
_FIGURES: list[tuple[str, str, Callable[[float], str]]] = [
    *((f"latency {x}", f"latency.{x}", format_seconds) for x in ("min", "median", "p90", "p99")),
    ("throughput", "throughput", "{:,.0f} /s".format),
    ("enqueue", "device.enqueue", format_seconds),
    ("H2D", "device.h2d", format_seconds),
    ("compute", "device.compute", format_seconds),
    ("D2H", "device.d2h", format_seconds),
    ("load time", "footprint.load_seconds", format_seconds),
    ("file size", "file_bytes", format_bytes),
    ("weights", "weight_bytes", format_bytes),
    ("activations", "activation_bytes", format_bytes),
    ("peak memory", "footprint.peak_host_bytes", format_bytes),
    ("device memory", "footprint.device_bytes", format_bytes),
]


def main(arguments: Namespace) -> None:
    engine = Engine(arguments.engine, arguments.threads)
    inputs = _inputs(engine, arguments)
    plans = {"engine": read_bytes(arguments.engine)}
    why_alone = None
    try:
        model = open_source(arguments.engine, engine.manifest, arguments.model)
    except Error as error:
        if arguments.model:
            raise
        why_alone = str(error)
    else:
        plans |= baseline_plans(model, engine, inputs[0])
    own, *baselines = profile_plans(plans, inputs, arguments.threads, arguments.seconds)

    hardware = Hardware.here(engine.runner.device_name)
    shapes = ",".join(f"{name}:{'x'.join(map(str, x.shape))}" for name, x in inputs[0].items())
    if arguments.json:
        speedups = {x.name: x.latency.median / own.latency.median for x in baselines}
        setting = {
            "backend": engine.manifest.backend,
            "threads": arguments.threads,
            "shapes": shapes,
        }
        figures = {"engine": own, "baselines": baselines, "speedups": speedups}
        print_json({"hardware": hardware, **setting, **figures, "no_baseline": why_alone})
        return
    say(f"{hardware}\n{engine.manifest.backend} back end, --threads {arguments.threads}, {shapes}")
    if own.device:
        graphs = "on" if own.device.uses_cuda_graph else "off"
        say(f"Latency includes both copies. CUDA graphs are {graphs}.")
    if why_alone:
        say(f"No float baseline: {why_alone}")
    say()
    _print_figures(own, baselines)
    for profile in (own, *baselines[:1]):
        say()
        _print_layers(profile)


def _inputs(engine: Engine, arguments: Namespace) -> list[Feeds]:
    ports = engine.manifest.inputs
    if arguments.input:
        clouds = [without_missing_returns(read_points(arguments.input))] * arguments.batch
        return [{ports[0].name: as_input(engine, clouds).astype(ports[0].dtype)}]
    if arguments.batch > 1 and engine.largest_batch(arguments.batch) < arguments.batch:
        raise Error(
            f"the engine takes no batch of {arguments.batch}. Lower --batch, or rebuild it."
        )
    rng = np.random.default_rng(0)
    count = max(_CLOUDS_IN_ROTATION // arguments.batch, 1)
    return [feeds_for(engine, rng, arguments.batch, arguments.shapes) for _ in range(count)]


def _print_figures(own: EngineProfile, baselines: list[EngineProfile]) -> None:
    rows = []
    for title, place, show in _FIGURES:
        if own.device is None and "device" in place:
            continue
        value = attrgetter(place)(own)
        row = [title, show(value)]
        for other in map(attrgetter(place), baselines):
            better, worse = (value, other) if place == "throughput" else (other, value)
            row += [show(other), f"{better / worse:.1f}x" if worse > 0 else ""]
        rows.append(row)
    table(["", "engine", *(title for x in baselines for title in (x.name, "gain"))], rows)


def _print_layers(profile: EngineProfile) -> None:
    total = sum(layer.seconds for layer in profile.layers) or 1
    rows = [
        (x.name, x.kind, format_seconds(x.seconds), f"{x.seconds / total:.0%}")
        for x in profile.layers
    ]
    table((f"{profile.name} layer", "operator", "time", "share"), rows, text_columns=2)
