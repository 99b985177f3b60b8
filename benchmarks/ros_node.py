"""`edge3d ros` with the shipped detector, fed by another process over DDS, with markers on
and the shared memory of examples/ros/large_clouds.xml.

What the node adds is the round trip, less the engine's time and less the round trip through a
node that answers at once. Delay and memory are compared between 200 Hz's first and last seconds."""

from pathlib import Path

from edge3d.terminal import format_bytes
from harness import SHARED, plan_of
from report import Report, note
from support import ros


def measure(report: Report) -> None:
    if obstacle := ros.obstacle():
        note("The node", "", obstacle)
        return
    plan = plan_of("bevnet-binary-kitti", int1=True)
    seen = ros.run(Path(__file__).with_name("ros_sensor.py"), plan, SHARED, timeout=600)
    frames = f"{seen['frames']} KITTI frames at 10 Hz"
    report.none_of(f"{frames}: unanswered", seen["unanswered"])
    report.none_of(f"{frames}: other boxes than Engine's {seen['boxes']}", seen["different"])
    report.none_of("Full sweeps at 10 Hz: unanswered", seen["sweeps_lost"])
    engine = f"the engine's {1e3 * seen['engine']:.1f} ms"
    report.limit(
        f"Full sweep: added to {engine}, from arrival to publication", seen["inside"], 2e-3
    )
    transport = f"ROS's own {1e3 * seen['transport']:.1f} ms"
    added = seen["round_trip"] - seen["engine"] - seen["transport"]
    report.limit(f"Full sweep: added to the round trip, beside {transport}", added, 2e-3)
    first, last = seen["delays"]
    rate = f"{seen['rate']:.0f} Hz for {seen['seconds']} s"
    report.limit(f"{rate}: delay at the end, from {1e3 * first:.1f} ms", last, 1.25 * first)
    report.limit(f"{rate}: growth in memory", max(seen["growth"], 0), 8e6, format_bytes)
