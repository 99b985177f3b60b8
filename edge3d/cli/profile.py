"""edge3d profile"""

from argparse import Namespace

import numpy as np

from edge3d.backends.base import Feeds
from edge3d.checking.inputs import feeds_for
from edge3d.cli.output import print_json
from edge3d.compiler.build import open_source
from edge3d.errors import Error
from edge3d.files import read_bytes, refuse_overwriting
from edge3d.io import read_points, without_missing_returns
from edge3d.profiling.contenders import Contender, float_baselines
from edge3d.profiling.figures import comparison, over_limits
from edge3d.profiling.hardware import Hardware
from edge3d.profiling.profile import EngineProfile, profile_together
from edge3d.runtime.engine import Engine
from edge3d.tasks.classify import as_input
from edge3d.terminal import format_seconds, say, table

_CLOUDS_IN_ROTATION = 32
_REPORT_BATCHES = (1, 2, 4, 8, 16, 32)


def main(arguments: Namespace) -> None:
    paths, threads = arguments.engines, arguments.threads
    if arguments.report:
        for source in filter(None, [*paths, arguments.model, arguments.input]):
            refuse_overwriting(source, arguments.report)
    contenders = [_contender(path, arguments) for path in paths]
    batches = _REPORT_BATCHES if arguments.report else ()
    why_alone = None
    try:
        model = open_source(paths[0], contenders[0].engine.manifest, arguments.model)
    except Error as error:
        if arguments.model:
            raise
        why_alone = str(error)
    else:
        contenders += float_baselines(model, contenders[0], batches, threads)

    profiles = profile_together(contenders, batches, threads, arguments.seconds)
    engines, baselines = profiles[: len(paths)], profiles[len(paths) :]
    faults = over_limits(engines, arguments.max_latency, arguments.max_memory)
    gpu = next(filter(None, (x.engine.runner.device_name for x in contenders)), None)
    hardware = Hardware.here(gpu)
    notes = [str(hardware), *_settings(engines, threads)]
    notes += [f"No float baseline: {why_alone}"] if why_alone else []

    if arguments.json:
        own = engines[0]
        speedups = {x.name: x.latency.median / own.latency.median for x in profiles[1:]}
        setting = {"backend": own.backend, "threads": threads, "shapes": own.shapes}
        figures = {"engine": own, "others": engines[1:], "baselines": baselines}
        verdict = {"speedups": speedups, "no_baseline": why_alone, "over_limits": faults}
        print_json({"hardware": hardware, **setting, **figures, **verdict})
    else:
        say("\n".join(notes) + "\n")
        header, *rows = comparison(profiles)
        table(header, rows)
        for profile in (*engines, *baselines[:1]):
            _print_layers(profile)
    if arguments.report:
        from edge3d.profiling.page import write_page

        write_page(arguments.report, profiles, notes, faults)
    if faults:
        raise Error(f"the {'; the '.join(faults)}. Lighten the model, or raise the limit.")


def _contender(path: str, arguments: Namespace) -> Contender:
    engine = Engine(path, arguments.threads)
    name = path if len(arguments.engines) > 1 else "engine"
    return Contender(name, read_bytes(path), engine, _inputs(engine, arguments))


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


def _settings(engines: list[EngineProfile], threads: int) -> list[str]:
    lines = []
    for x in engines:
        lines.append(f"{x.name}: {x.backend} back end, --threads {threads}, {x.shapes}")
        if x.device:
            graphs = "on" if x.device.uses_cuda_graph else "off"
            lines.append(f"Latency includes both copies. CUDA graphs are {graphs}.")
    return lines


def _print_layers(profile: EngineProfile) -> None:
    total = sum(layer.seconds for layer in profile.layers) or 1
    rows = [
        (x.name, x.kind, format_seconds(x.seconds), f"{x.seconds / total:.0%}")
        for x in profile.layers
    ]
    say()
    table((f"{profile.name} layer", "operator", "time", "share"), rows, text_columns=2)
