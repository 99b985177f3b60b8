"""The figures of a profile that the terminal and the page both show, and limits on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from edge3d.profiling.profile import EngineProfile
from edge3d.terminal import format_bytes, format_seconds


@dataclass(frozen=True)
class Figure:
    title: str
    place: str  # In an EngineProfile.
    show: Callable[[float], str]

    def of(self, profile: EngineProfile) -> float | None:
        if profile.device is None and "device" in self.place:
            return None
        return attrgetter(self.place)(profile)

    def gain(self, own: float, other: float) -> str:
        better, worse = (own, other) if self is THROUGHPUT else (other, own)
        return f"{better / worse:.1f}x" if worse > 0 else ""


MEDIAN = Figure("latency median", "latency.median", format_seconds)
THROUGHPUT = Figure("throughput", "throughput", "{:,.0f} /s".format)
PEAKS = [
    Figure("peak memory", "footprint.peak_host_bytes", format_bytes),
    Figure("device memory", "footprint.device_bytes", format_bytes),
]
MEMORY = [
    Figure("file size", "file_bytes", format_bytes),
    Figure("weights", "weight_bytes", format_bytes),
    Figure("activations", "activation_bytes", format_bytes),
    *PEAKS,
]
_ALL = [
    Figure("latency min", "latency.min", format_seconds),
    MEDIAN,
    Figure("latency p90", "latency.p90", format_seconds),
    Figure("latency p99", "latency.p99", format_seconds),
    THROUGHPUT,
    Figure("enqueue", "device.enqueue", format_seconds),
    Figure("H2D", "device.h2d", format_seconds),
    Figure("compute", "device.compute", format_seconds),
    Figure("D2H", "device.d2h", format_seconds),
    Figure("load time", "footprint.load_seconds", format_seconds),
    *MEMORY,
]


def comparison(profiles: Sequence[EngineProfile]) -> list[list[str]]:
    """A table, header first. Each gain is the first engine's over the one beside it."""
    own, *others = profiles
    rows = [["", own.name, *(title for x in others for title in (x.name, "gain"))]]
    for figure in _ALL:
        first, *rest = map(figure.of, profiles)
        row = ["" if first is None else figure.show(first)]
        for value in rest:
            gain = "" if first is None or value is None else figure.gain(first, value)
            row += ["" if value is None else figure.show(value), gain]
        if any(row):
            rows.append([figure.title, *row])
    return rows


def over_limits(
    profiles: Sequence[EngineProfile], max_latency: float | None, max_memory: float | None
) -> list[str]:
    """A clause for each figure that is over its limit."""
    limits = [(MEDIAN, max_latency), *((figure, max_memory) for figure in PEAKS)]
    return [
        f"{figure.title} of {x.name} is {figure.show(value)}, over the limit of {figure.show(most)}"
        for x in profiles
        for figure, most in limits
        if most is not None and (value := figure.of(x)) is not None and value > most
    ]
