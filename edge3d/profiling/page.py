"""A profile as one HTML page, with no script and nothing to fetch."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

import edge3d
from edge3d.files import StrPath, write_bytes
from edge3d.profiling.figures import MEMORY, THROUGHPUT, comparison
from edge3d.profiling.profile import SLOWEST_BATCH_SECONDS, EngineProfile
from edge3d.terminal import format_seconds, plain

_BINS = 120


@dataclass(frozen=True)
class Bar:
    engine: int  # Its place among the profiles, which gives its colour.
    length: float  # From 0 to 1.
    text: str


def write_page(
    path: StrPath, profiles: Sequence[EngineProfile], notes: Sequence[str], faults: Sequence[str]
) -> None:
    template = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("page.html")
    edges = _bin_edges(profiles)
    page = template.render(
        version=edge3d.__version__,
        profiles=profiles,
        notes=notes,
        faults=faults,
        seconds=format_seconds,
        histograms=[_histogram(x, edges) for x in profiles],
        ticks=_ticks(edges[0], edges[-1]),
        memory={x.title: _bars(map(x.of, profiles), x.show) for x in MEMORY},
        throughput=_throughput_bars(profiles),
        slowest_batch=SLOWEST_BATCH_SECONDS,
        table=comparison(profiles),
    )
    write_bytes(path, page.encode())


def _bin_edges(profiles: Sequence[EngineProfile]) -> np.ndarray:
    """Logarithmic, since the engines can be a hundred times apart."""
    least, most = min(x.latency.min for x in profiles), max(x.latency.p99 for x in profiles)
    return np.geomspace(least / 1.5, most * 1.5, _BINS + 1)


def _histogram(profile: EngineProfile, edges: np.ndarray) -> list[tuple[float, str]]:
    """Each bin's height and caption. The last also holds everything slower."""
    quantiles = profile.latency.quantiles
    counts, _ = np.histogram(np.minimum(quantiles, edges[-1]), edges)
    return [
        (count / counts.max(), f"from {format_seconds(start)}: {count / len(quantiles):.1%}")
        for count, start in zip(counts, edges, strict=False)
    ]


def _ticks(least: float, most: float) -> list[tuple[float, str]]:
    """Places from 0 to 1, and labels."""
    decades = math.log10(most / least)
    steps = (1, 1.5, 2, 3, 5, 7) if decades < 1 else (1, 2, 5) if decades < 2.3 else (1,)
    marks = (step * 10.0**power for power in range(-7, 3) for step in steps)
    return [
        (math.log10(x / least) / decades, f"{x * 1e6:g} µs" if x < 9e-4 else f"{x * 1e3:g} ms")
        for x in marks
        if least < x < most
    ]


def _bars(
    values: Iterable[float | None], show: Callable[[float], str], longest: float = 0
) -> list[Bar]:
    known = {engine: value for engine, value in enumerate(values) if value is not None}
    longest = max([longest, *known.values()]) or 1
    return [Bar(engine, value / longest, show(value)) for engine, value in known.items()]


def _throughput_bars(profiles: Sequence[EngineProfile]) -> dict[str, list[Bar]]:
    rates = [x.throughput_by_batch for x in profiles]
    best = max(max(x.values()) for x in rates)
    return {
        f"batch {batch}": _bars((x.get(batch) for x in rates), THROUGHPUT.show, best)
        for batch in sorted({batch for x in rates for batch in x})
    }
