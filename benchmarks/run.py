"""Times every feature beside its peers: `make benchmarks`, or some with SUITES="files training"."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

from edge3d.profiling.hardware import Hardware
from report import HEADER, Report

# Each suite is a module here with a `measure`, and gets this many cores.
CORES = {
    "voxel_networks": 1,
    "binary_layers": 1,
    "point_operators": 1,
    "growth": 1,
    "point_networks": 1,
    "foreign_models": 1,
    "public_models": 1,
    "detector": 1,
    "detector_threads": 2,
    "threads": 2,
    "files": 1,
    "drives": 1,
    "ros_node": 2,
    "commands": 2,
    "checks": 1,
    "training": 1,
}


def measure(suite: str, report: Report) -> Report:
    """Runs in a fresh process, before any library has counted the cores."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-CORES[suite] :])
    module = import_module(suite)
    print(f"\n## {suite}\n\n{module.__doc__}\n\n{HEADER}", flush=True)
    module.measure(report)
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(CORES)} (default: all)")
    suites = parser.parse_args().suites or CORES
    if unknown := set(suites) - set(CORES):
        parser.error(f"there is no suite {unknown.pop()}")
    print(Hardware.here(), flush=True)
    report = Report()
    for suite in suites:
        os.environ["OMP_NUM_THREADS"] = str(CORES[suite])
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            report = process.submit(measure, suite, report).result()
    return report.conclude()


if __name__ == "__main__":
    sys.exit(main())
