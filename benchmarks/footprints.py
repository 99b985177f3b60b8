"""What a 1-bit voxel engine costs a program, on one cloud of 2048 points. Memory is the resident
set, so it counts the pages of code that were touched. Each is the median of five processes."""

import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

from edge3d.terminal import format_bytes
from harness import plan_of, real_clouds, scratch_path
from native_programs import program
from report import Report

NAMES = ["lightnet-binary-modelnet40", "voxnet-binary-modelnet40", "voxnetplus-binary-modelnet40"]

# Prints the kB that it gains from before edge3d's import, and from after it.
PYTHON_PROGRAM = """
import sys, numpy

def kilobytes(field):
    return int(open("/proc/self/status").read().partition(field + ":")[2].split()[0])

cloud = numpy.fromfile(sys.argv[2], numpy.float32).reshape(1, -1, 3)
bare = kilobytes("VmRSS")
from edge3d import Engine
imported = kilobytes("VmRSS")
engine = Engine(sys.argv[1])
for _ in range(10):
    engine(cloud)
peak = kilobytes("VmHWM")
assert "onnxruntime" not in sys.modules
print(peak - bare, peak - imported)
"""


def median_bytes(*command: object) -> list[float]:
    runs = [subprocess.check_output([*map(str, command)]).split() for _ in range(5)]
    return [1024 * statistics.median(map(int, column)) for column in zip(*runs, strict=True)]


def measure(report: Report) -> None:
    files = program("peak_memory"), Path(sys.prefix, "lib/libedge3d.so")
    size = sum(x.stat().st_size for x in files)
    report.limit("a C++ classifier and libedge3d.so", size, 1.5e6, format_bytes)

    cloud = scratch_path("cloud")
    np.resize(real_clouds("modelnet10_points", 1)[0], (2048, 3)).astype(np.float32).tofile(cloud)
    for name in NAMES:
        plan = plan_of(name, int1=True)
        whole, loading = median_bytes(sys.executable, "-c", PYTHON_PROGRAM, plan, cloud)
        report.limit(f"{name}, loaded and run from Python", loading, 2e6, format_bytes)
        report.limit(f"{name}, the same with `import edge3d`", whole, 2e6, format_bytes)
        (peak,), (empty,) = (
            median_bytes(program(x), plan, cloud) for x in ("peak_memory", "peak_memory_empty")
        )
        report.limit(f"{name}, C++ above an empty program", peak - empty, 2e6, format_bytes)
