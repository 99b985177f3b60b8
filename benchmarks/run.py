"""Times every feature beside its peers: `make benchmarks`, or some with SUITES="files training"."""

import argparse
import contextlib
import io
import multiprocessing
import os
import queue
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from importlib import import_module

from edge3d.profiling.hardware import Hardware
from report import HEADER, Report, last_line

# Each suite is a module here with a `measure`, and gets this many cores. The longest come first.
CORES = {
    "public_models": 1,
    "training": 1,
    "foreign_models": 1,
    "growth": 1,
    "point_operators": 1,
    "voxel_networks": 1,
    "detector": 1,
    "binary_layers": 1,
    "point_networks": 1,
    "drives": 1,
    "files": 1,
    "detector_threads": 2,
    "threads": 2,
    "ros_node": 2,
    "commands": 2,
    "footprints": 1,
    "checks": 1,
}
_ON_REQUEST = ("checks",)  # It times nothing, and takes longer than all the others.

Result = tuple[str, Report]  # With what the suite printed.


def measure(suite: str, cores: Sequence[int]) -> Result:
    """Runs in a fresh process, before any library has counted the cores."""
    os.sched_setaffinity(0, cores)
    report = Report()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            module = import_module(suite)
            print(f"{module.__doc__}\n\n{HEADER}")
            module.measure(report)
        except Exception as failure:
            traceback.print_exc()
            report.none_of(f"{suite}: failures", [last_line(failure)])
    return printed.getvalue(), report


def in_own_process(suite: str, free: queue.SimpleQueue) -> Result:
    cores, started = free.get(), time.perf_counter()
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            printed, report = process.submit(measure, suite, cores).result()
    except BrokenProcessPool:
        printed, report = "", Report()
        report.none_of(f"{suite}: failures", ["its process died"])
    free.put(cores)
    return f"\n## {suite}, in {time.perf_counter() - started:.0f} s\n\n{printed}", report


def side_by_side(suites: Sequence[str], cores_each: int, most_cores: int) -> Iterator[Result]:
    """Each on cores of its own."""
    os.environ["OMP_NUM_THREADS"] = str(cores_each)
    cores, free = (
        sorted(os.sched_getaffinity(0))[-max(most_cores, cores_each) :],
        queue.SimpleQueue(),
    )
    lanes = max(len(cores) // cores_each, 1)
    for lane in range(lanes):
        free.put(cores[lane * cores_each :][:cores_each])
    with ThreadPoolExecutor(lanes) as pool:
        for done in as_completed([pool.submit(in_own_process, suite, free) for suite in suites]):
            yield done.result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"of {', '.join(CORES)} (default: all but checks)"
    )
    parser.add_argument("--cores", type=int, default=2, help="1 runs one suite at a time")
    options = parser.parse_args()
    suites = options.suites or [x for x in CORES if x not in _ON_REQUEST]
    if unknown := set(suites) - set(CORES):
        parser.error(f"there is no suite {unknown.pop()}")
    print(Hardware.here(), flush=True)
    whole = Report()
    for cores in sorted(set(CORES.values())):
        alike = [suite for suite in suites if CORES[suite] == cores]
        for printed, report in side_by_side(alike, cores, options.cores):
            print(printed, end="", flush=True)
            whole.extend(report)
    return whole.conclude()


if __name__ == "__main__":
    sys.exit(main())
