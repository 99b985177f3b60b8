"""The shipped detector on one sweep at a time, on two threads against its own one."""

from detector import AREAS, exported_for, on_sweeps
from edge3d import Engine
from harness import medians, plan_of
from report import Report


def measure(report: Report) -> None:
    for area in AREAS:
        plan = plan_of(exported_for(area), int1=True)
        times = medians({str(threads): on_sweeps(Engine(plan, threads)) for threads in (1, 2)}, 1.5)
        report.compare(area, times["2"], ("one thread", times["1"]), 1.6)
