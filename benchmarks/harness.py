"""What the benchmarks share: fair timing, and engines and inputs to time."""

import contextlib
import itertools
import os
import statistics
import tempfile
import timeit
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import edge3d
import edge3d_export
from edge3d.profiling.timing import time_interleaved
from edge3d_train import data

SHARED = Path(os.environ.get("EDGE3D_SHARED", Path(__file__).parents[2] / "shared"))
_FOLDER = tempfile.TemporaryDirectory()

_SLOW_SECONDS = 0.05
_STEADY_SECONDS = 2

Call = Callable[[], object]


def scratch_path(name: str) -> Path:
    return Path(_FOLDER.name, name)


def in_rotation(function: Callable[[Any], object], inputs: Sequence[Any]) -> Call:
    """One input repeated would let the branch predictor learn it."""
    items = itertools.cycle(inputs)
    return lambda: function(next(items))


def medians(calls: Mapping[str, Call], seconds_each: float = 0.25) -> dict[str, float]:
    """Slow calls take three turns of one call each, with no warming up. The slowest take one."""
    first = {name: timeit.timeit(call, number=1) for name, call in calls.items()}
    if min(first.values()) < _SLOW_SECONDS:
        slow = {name: [x] for name, x in first.items() if x > 10 * _SLOW_SECONDS}
        quick = {name: call for name, call in calls.items() if name not in slow}
        times = time_interleaved(quick, seconds_each * len(quick))
    else:
        times, slow = {}, {name: [x] for name, x in first.items()}
    for name in [x for x in slow if first[x] < _STEADY_SECONDS] * 2:
        slow[name].append(timeit.timeit(calls[name], number=1))
    return {name: statistics.median((times | slow)[name]) for name in calls}


def fastest(times: Mapping[str, float], *prefixes: str) -> tuple[str, float]:
    """Among those whose names start so, or else among all but edge3d's."""
    names = (x for x in times if (x.startswith(prefixes) if prefixes else "edge3d" not in x))
    name = min(names, key=times.__getitem__)
    return name, times[name]


def real_clouds(pack: str, count: int) -> list[np.ndarray]:
    """Each [1, N, 3]."""
    clouds = data.load(SHARED / f"data/{pack}.npz").clouds
    rows = np.random.default_rng(0).permutation(len(clouds))[:count]
    return [np.ascontiguousarray(clouds[row][None]) for row in rows]


def calibrated(model: torch.nn.Module, x: np.ndarray) -> torch.nn.Module:
    """Untrained, but with real batch-norm statistics, so that its signs vary as trained ones do."""
    torch.optim.swa_utils.update_bn([torch.from_numpy(x)], model)
    return model.eval()


def exported(model: torch.nn.Module, x: np.ndarray, name: str) -> Path:
    path = scratch_path(f"{name}.onnx")
    edge3d_export.export(model, torch.from_numpy(x), path)
    return path


def plan_of(model: Path | str, **options: Any) -> Path:
    plan = scratch_path(f"{Path(model).stem}.plan")
    if options.get("int1") and "backend" not in options:  # As "auto" chooses without a GPU.
        with contextlib.suppress(edge3d.Error):
            return plan_of(model, backend="native", **options)
    edge3d.build(model, plan, **{"backend": "onnxruntime"} | options)
    return plan


def engine_of(model: Path | str, **options: Any) -> edge3d.Engine:
    return edge3d.Engine(plan_of(model, **options))
