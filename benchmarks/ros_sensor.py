"""What ros_node.py runs under ROS: ros_sensor.py PLAN SHARED. With no arguments, it is the node
that answers at once."""

import json
import os
import statistics
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

import edge3d
from support.ros_peer import EDGE3D, Peer, boxes_in, cloud_message

_FLOOD_SECONDS = 15
_SWEEPS = 60
_KITTI = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])


def answer_at_once() -> None:
    rclpy.init()
    node = rclpy.create_node("echo")
    answers, empty = node.create_publisher(PointCloud2, "answers", 5), PointCloud2()

    def answer(message: bytes) -> None:
        empty.header.stamp.sec = int.from_bytes(message[4:8], "little")
        answers.publish(empty)

    node.create_subscription(PointCloud2, "points", answer, qos_profile_sensor_data, raw=True)
    rclpy.spin(node)


def stream(
    peer: Peer, messages: Iterable[PointCloud2], rate: float, first: int
) -> dict[int, float]:
    """The round trip of each that was answered, by its number."""
    sent, start = {}, time.perf_counter()
    for index, message in enumerate(messages):
        sent[first + index] = time.perf_counter()
        peer.send(message, first + index)
        peer.wait(max(start + (index + 1) / rate - time.perf_counter(), 1e-4))
    peer.wait(0.2)
    return {n: peer.answers[n][0][0] - at for n, at in sent.items() if peer.answers[n]}


def resident_bytes(peer: Peer) -> int:
    """Its own. DDS's shared ring has a fixed size, but counts as it is first touched."""
    _, resident, shared, *_ = map(int, Path(f"/proc/{peer.process.pid}/statm").read_text().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


def measure(plan: str, shared: str) -> dict[str, object]:
    files = sorted(Path(shared, "data/kitti/training/velodyne").glob("*.bin"))
    sweep = cloud_message(np.fromfile(Path(shared, "formats/lidar/kitti_000000.bin"), _KITTI))
    with Peer([__file__], PointCloud2, "/answers") as peer:
        peer.ask(sweep, 1)
        transport = statistics.median(stream(peer, [sweep] * 40, 10, 100).values())

    with Peer([EDGE3D, "ros", plan], MarkerArray, "/edge3d/markers") as peer:
        peer.ask(sweep, 1)
        stream(peer, [cloud_message(np.fromfile(x, _KITTI)) for x in files], 10, 1000)
        peer.next_status()
        peer.statuses.clear()
        trips = stream(peer, [sweep] * _SWEEPS, 10, 2000)
        statuses = [{x.key: float(x.value) / 1e3 for x in s.values} for s in peer.statuses]
        keys = "median latency (ms)", "median engine time (ms)"  # Not in a second with no frame.
        times = [[x[key] for key in keys] for x in statuses if keys[0] in x]

        stream(peer, [sweep] * 400, 200, 3000)
        before, start = resident_bytes(peer), time.perf_counter()
        delays = [*stream(peer, [sweep] * 200 * _FLOOD_SECONDS, 200, 10_000).values()]
        rate = 200 * _FLOOD_SECONDS / (time.perf_counter() - start - 0.2)
        growth = resident_bytes(peer) - before

    engine, unanswered, different, boxes = edge3d.Engine(plan), [], [], 0
    for number, file in enumerate(files, 1000):
        outputs = engine.run({"points": edge3d.read_points(file)[None]})
        expected = outputs["boxes"][outputs["scores"] > 0.6]
        boxes += len(expected)
        if not peer.answers[number]:
            unanswered.append(file.stem)
            continue
        found = boxes_in(peer.answers[number][0][2].markers)
        if found.shape != expected.shape or not np.allclose(found, expected, 0, 1e-6):
            different.append(file.stem)
    tenth = len(delays) // 10
    return {
        "frames": len(files),
        "boxes": boxes,
        "unanswered": unanswered,
        "different": different,
        "transport": transport,
        "round_trip": statistics.median(trips.values()),
        "sweeps_lost": [str(n) for n in range(_SWEEPS) if 2000 + n not in trips],
        "engine": statistics.median(engine for _, engine in times),
        "inside": statistics.median(latency - engine for latency, engine in times),
        "delays": [statistics.median(delays[:tenth]), statistics.median(delays[-tenth:])],
        "rate": rate,
        "seconds": _FLOOD_SECONDS,
        "growth": growth,
    }


if sys.argv[1:]:
    print(json.dumps(measure(*sys.argv[1:])))
else:
    answer_at_once()
