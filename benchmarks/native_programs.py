"""What Python cannot time: the machine's limits, and a call through the C++ library."""

import functools
import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge3d.ops import native
from harness import medians, scratch_path
from support import native_builds


@functools.cache
def _programs() -> Path:
    return native_builds.against_installed_library("benchmark-programs", Path(__file__).parent)


def program(name: str) -> Path:
    return _programs() / name


@dataclass(frozen=True)
class Limits:
    """What one core does in a second. A bit product is one bit's XOR, popcount and add, and a
    distance includes its running minimum."""

    bit_products: float
    multiply_adds: float
    distances: float


def limits() -> Limits:
    """On the active instruction set. Measure it beside each case: the machine's speed drifts."""
    measurer = program(f"limits_{native.active_isa()}")
    return Limits(**json.loads(subprocess.check_output(measurer)))


def bytes_per_second() -> float:
    """Read or written by one core, in a copy too large for any cache."""
    source, target = np.ones((2, 1 << 28), np.uint8)
    return 2 * source.nbytes / medians({"copy": lambda: np.copyto(target, source)})["copy"]


def cpp_seconds(plan: Path, clouds: Sequence[np.ndarray]) -> float:
    files = [scratch_path(f"cloud{index}") for index in range(len(clouds))]
    for file, cloud in zip(files, clouds, strict=True):
        cloud.astype(np.float32).tofile(file)
    return float(subprocess.check_output([program("time_engine"), plan, *files]))
