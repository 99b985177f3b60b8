"""edge3d profile"""

import functools
from typing import TYPE_CHECKING, Annotated

import typer

from edge3d.cli import options
from edge3d.cli.output import print_json
from edge3d.errors import Error
from edge3d.files import refuse_overwriting
from edge3d.terminal import format_seconds, say, table

if TYPE_CHECKING:
    from edge3d.profiling.profile import EngineProfile

_REPORT_BATCHES = (1, 2, 4, 8, 16, 32)
_INPUT, _LIMITS = "What to time on", "Limits"

_SECONDS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1}
_BYTES = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
duration = functools.partial(options.quantity, units=_SECONDS, usual="ms")
size = functools.partial(options.quantity, units=_BYTES, usual="MB")


def profile(
    paths: Annotated[
        list[str], typer.Argument(metavar="ENGINE...", help="Plans from `edge3d build`.")
    ],
    model: options.SourceModel = None,
    input_file: Annotated[
        str | None,
        typer.Option(
            "--input",
            metavar="FILE",
            help="This cloud, not made-up objects.",
            rich_help_panel=_INPUT,
        ),
    ] = None,
    batch: Annotated[int, options.count_option("Items in a call.", _INPUT)] = 1,
    shapes: Annotated[
        options.InputShapes | None, options.shapes_option("Such as points:8x1024x3.", _INPUT)
    ] = None,
    seconds: Annotated[
        float, typer.Option(parser=options.amount, metavar="TIME", help="How long to time.")
    ] = 2.0,
    layers: Annotated[int, options.count_option("How many of the slowest layers to list.")] = 10,
    report: Annotated[
        str | None, typer.Option(metavar="PAGE", help="Also write a self-contained HTML page.")
    ] = None,
    max_latency: Annotated[
        float | None,
        typer.Option(
            parser=duration,
            metavar="TIME",
            help="Fail if the median latency is higher, such as 500us or 2ms.",
            rich_help_panel=_LIMITS,
        ),
    ] = None,
    max_memory: Annotated[
        float | None,
        typer.Option(
            parser=size,
            metavar="SIZE",
            help="Fail if the peak memory is higher, such as 64MB.",
            rich_help_panel=_LIMITS,
        ),
    ] = None,
    layout: options.Layout = None,
    columns: options.Columns = None,
    topic: options.Topic = None,
    threads: options.Threads = 1,
    json: options.Json = False,
) -> None:
    """Time engines beside each other and the float network."""
    from edge3d.compiler.build import engine_files, open_source
    from edge3d.profiling.contenders import Contender, float_baselines
    from edge3d.profiling.figures import comparison, over_limits
    from edge3d.profiling.hardware import Hardware
    from edge3d.profiling.profile import profile_together
    from edge3d.tasks.feeding import read_cloud

    read = None
    if input_file:
        read = functools.partial(
            read_cloud, path=input_file, layout=layout, columns=columns, topic=topic
        )
    contenders = [
        Contender.open(path, path if len(paths) > 1 else "engine", threads, read, batch, shapes)
        for path in paths
    ]
    if report:
        for path, contender in zip(paths, contenders, strict=True):
            refuse_overwriting(report, [input_file, *engine_files(path, contender.engine.manifest)])
    batches = _REPORT_BATCHES if report else ()
    why_alone = None
    try:
        source = open_source(paths[0], contenders[0].engine.manifest, model)
    except Error as error:
        if model:
            raise
        why_alone = str(error)
    else:
        if report:
            refuse_overwriting(report, source.files)
        if source.is_quantized:
            why_alone = "the model is already quantised. Name its float original with --model."
        else:
            contenders += float_baselines(source, contenders[0], batches, threads)

    profiles = profile_together(contenders, batches, threads, seconds)
    engines, baselines = profiles[: len(paths)], profiles[len(paths) :]
    faults = over_limits(engines, max_latency, max_memory)
    gpu = next(filter(None, (x.engine.runner.device_name for x in contenders)), None)
    hardware = Hardware.here(gpu)
    notes = [str(hardware), *_settings(engines, threads)]
    notes += [f"No float baseline: {why_alone}"] if why_alone else []

    if json:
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
        for shown in (*engines, *baselines[:1]):
            _print_layers(shown, layers)
    if report:
        from edge3d.profiling.page import write_page

        write_page(report, profiles, notes, faults)
    if faults:
        raise Error(f"the {'; the '.join(faults)}. Lighten the model, or raise the limit.")


def _settings(engines: list["EngineProfile"], threads: int) -> list[str]:
    lines = []
    for x in engines:
        lines.append(f"{x.name}: {x.backend} back end, --threads {threads}, {x.shapes}")
        if x.device:
            graphs = "on" if x.device.uses_cuda_graph else "off"
            lines.append(f"Latency includes both copies. CUDA graphs are {graphs}.")
    return lines


def _print_layers(profile: "EngineProfile", count: int) -> None:
    total = sum(layer.seconds for layer in profile.layers) or 1
    slowest = sorted(profile.layers, key=lambda x: -x.seconds)
    shown = [(x.name, x.kind, x.seconds) for x in slowest[:count]]
    if rest := slowest[count:]:
        shown.append((f"{len(rest)} more", "", sum(x.seconds for x in rest)))
    rows = [(*x, format_seconds(seconds), f"{seconds / total:.0%}") for *x, seconds in shown]
    say()
    table((f"{profile.name} layer", "operator", "time", "share"), rows, text_columns=2)
