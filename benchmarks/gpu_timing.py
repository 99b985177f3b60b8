"""Times on a GPU. Each call is replayed as a CUDA graph on tensors that are already there."""

import re
import statistics
from collections import defaultdict

import torch

from harness import Call

_REPEATS = 20
_SLOW_SECONDS = 1e-3


def _captured(call: Call, repeats: int) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):  # torch.cuda.graph() would also collect garbage, for 0.1 s.
        call()
        graph.capture_begin()
        try:
            for _ in range(repeats):
                call()
        finally:
            graph.capture_end()
    torch.cuda.synchronize()
    return graph


def _replay_seconds(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3


def graph_seconds(call: Call, repeats: int = _REPEATS) -> float:
    """Several calls to a graph hide the cost of launching it, which a slow call does not need."""
    graph = _captured(call, 1)
    if _replay_seconds(graph) > _SLOW_SECONDS:
        return statistics.median(_replay_seconds(graph) for _ in range(3))
    graph = _captured(call, repeats)
    return statistics.median(_replay_seconds(graph) for _ in range(9)) / repeats


def kernel_times(call: Call, longest: int = 40) -> str:
    """A table of one call's kernels, in the order of their first launch."""
    graph = _captured(call, 1)
    graph.replay()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        graph.replay()
        torch.cuda.synchronize()
    launches = [x for x in profile.events() if x.device_type == torch.autograd.DeviceType.CUDA]
    times = defaultdict(list)
    for launch in sorted(launches, key=lambda x: x.time_range.start):
        name = re.sub(r"void |\(anonymous namespace\)::|at::native::|edge3d::", "", launch.name)
        times[name.split("(")[0][:60]].append(launch.time_range.elapsed_us())
    shown = sorted(times, key=lambda name: -sum(times[name]))[:longest]
    rows = [
        f"| `{name}` | {len(x)} | {sum(x):.1f} | {' '.join(f'{t:.1f}' for t in x[:10])} |"
        for name, x in times.items()
        if name in shown
    ]
    total = f"| all | {len(launches)} | {sum(map(sum, times.values())):.1f} | |"
    return "\n".join(["| Kernel | Launches | µs | Each |\n|---|--:|--:|---|", *rows, total])
