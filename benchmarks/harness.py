"""What the benchmarks share: fair timing, targets, and a report in Markdown."""

import itertools
import os
import statistics
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

import edge3d
import edge3d_export
from edge3d.profiling.hardware import Hardware
from edge3d.profiling.timing import time_interleaved
from edge3d.terminal import format_seconds

SHARED = Path(os.environ.get("EDGE3D_SHARED", Path(__file__).parents[2] / "shared"))
_FOLDER = tempfile.TemporaryDirectory()

Call = Callable[[], object]


def scratch_path(name: str) -> Path:
    return Path(_FOLDER.name, name)


def in_rotation(function: Callable[[Any], object], inputs: Sequence[Any]) -> Call:
    """One input repeated would let the branch predictor learn it."""
    items = itertools.cycle(inputs)
    return lambda: function(next(items))


def medians(calls: Mapping[str, Call], seconds_each: float = 0.7) -> dict[str, float]:
    times = time_interleaved(calls, seconds_each * len(calls))
    return {name: statistics.median(samples) for name, samples in times.items()}


def fastest(times: Mapping[str, float], *prefixes: str) -> tuple[str, float]:
    name = min((name for name in times if name.startswith(prefixes)), key=times.__getitem__)
    return name, times[name]


def calibrated(model: torch.nn.Module, x: np.ndarray) -> torch.nn.Module:
    """Untrained, but with real batch-norm statistics, so that its signs vary as trained ones do."""
    torch.optim.swa_utils.update_bn([torch.from_numpy(x)], model)
    return model.eval()


def exported(model: torch.nn.Module, x: np.ndarray, name: str) -> Path:
    path = scratch_path(f"{name}.onnx")
    edge3d_export.export(model, torch.from_numpy(x), path)
    return path


def engine_of(model: Path, threads: int = 1, **options: Any) -> edge3d.Engine:
    plan = model.with_suffix(".plan")
    edge3d.build(model, plan, **{"backend": "onnxruntime"} | options)
    return edge3d.Engine(plan, threads)


@dataclass
class Report:
    gpu: str | None = None
    missed: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        torch.set_num_threads(1)
        print(f"{Hardware.here(self.gpu)}\n")
        print("| Case | edge3d | Peer | Peer's | Ratio | Target |\n|---|--:|---|--:|--:|---|")

    def compare(
        self,
        case: str,
        ours: float,
        peer: tuple[str, float],
        target: float | None = None,
        show: Callable[[float], str] = format_seconds,
    ) -> None:
        """`target` is the least ratio of the peer's figure to ours."""
        ratio = peer[1] / ours
        verdict = "" if target is None else self._verdict(case, f"{target:g}x", ratio >= target)
        print(
            f"| {case} | {show(ours)} | {peer[0]} | {show(peer[1])} | {ratio:.1f}x | {verdict} |",
            flush=True,
        )

    def limit(
        self, case: str, value: float, most: float, show: Callable[[float], str] = format_seconds
    ) -> None:
        print(
            f"| {case} | {show(value)} | | | | "
            f"{self._verdict(case, f'at most {show(most)}', value <= most)} |",
            flush=True,
        )

    def _verdict(self, case: str, target: str, is_met: bool) -> str:
        self.missed += [] if is_met else [case]
        return f"{target}: {'met' if is_met else '**missed**'}"

    def exit(self) -> None:
        raise SystemExit(f"Missed: {'; '.join(self.missed)}" if self.missed else 0)
