"""Runs an engine on the newest cloud of a topic.

One thread receives and the other works. Frames that arrive during the work replace each other, so
delay and memory do not grow with the rate, and each frame that is dropped is counted.
"""

import signal
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from edge3d.errors import Error, explained
from edge3d.io import without_missing_returns
from edge3d.io.messages import Message, decode
from edge3d.ros.diagnostics import Tally
from edge3d.ros.outputs import outputs_for
from edge3d.runtime.engine import Engine
from edge3d.tasks.feeding import check_category, fields_of

_REPORT_SECONDS = 1.0
_SIGNAL_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Settings:
    topic: str
    min_score: float
    category: str | None
    intensity_max: float | None


class EngineNode(Node):
    def __init__(self, engine: Engine, settings: Settings) -> None:
        super().__init__("edge3d")
        ports = engine.manifest.inputs
        check_category(ports, settings.category)
        self._fields, self._intensity_max = fields_of(ports), settings.intensity_max
        self._keeps_absent = engine.task == "detect" and all(x.absent_rows_safe for x in ports)
        self._outputs = outputs_for(self, engine, settings.min_score, settings.category)
        self._tally = Tally()
        self._arrival = threading.Condition()
        self._newest: tuple[bytes, float] | None = None
        self._topic = self.create_subscription(
            PointCloud2, settings.topic, self._receive, qos_profile_sensor_data, raw=True
        ).topic_name
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(_REPORT_SECONDS, self._report)
        self.get_logger().info(f"Ready to {engine.task} the clouds on {self._topic}.")

    def _receive(self, message: bytes) -> None:
        with self._arrival:
            self._tally.count_arrival(replaces_another=self._newest is not None)
            self._newest = message, time.perf_counter()
            self._arrival.notify()

    def work_once(self, patience: float) -> None:
        """Answers the newest frame, if one comes within `patience` seconds."""
        with self._arrival:
            self._arrival.wait_for(lambda: self._newest, patience)
            newest, self._newest = self._newest, None
        if newest is None:
            return
        message, arrived = newest
        try:
            header, points = self._read(message)
            started = time.perf_counter()
            found = self._outputs.compute(points)
        except Error as error:
            self._tally.count_refusal(str(error))
            self.get_logger().warning(f"Skipped a frame: {error}", throttle_duration_sec=1.0)
            return
        computing = time.perf_counter() - started
        self._outputs.publish(header, points, found)
        self._tally.count_answer(time.perf_counter() - arrived, computing)

    def _read(self, message: bytes) -> tuple[Header, np.ndarray]:
        with explained("the message is malformed"), np.errstate(invalid="ignore"):
            scan = decode(Message(message))
            if not scan.records.size:
                raise Error("the message has no points.")
            points = scan.points(self._topic, self._fields, self._intensity_max)
            points = without_missing_returns(points)
            header = Header(frame_id=scan.frame_id)
            header.stamp.sec, header.stamp.nanosec = divmod(scan.stamp_ns, 10**9)
        if not self._keeps_absent and not np.isfinite(points).all():
            points = points[np.isfinite(points[:, :3]).all(axis=1)]
        return header, points

    def _report(self) -> None:
        report = DiagnosticArray(status=[self._tally.status(self.get_name(), self._topic)])
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)


def serve(engine: Engine, settings: Settings, arguments: Sequence[str]) -> None:
    """Returns after SIGINT or SIGTERM, once the frame in hand is answered."""
    stops: list[int] = []
    # rclpy's own handlers would close the context under a frame that is being published.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: stops.append(number))
    with explained("cannot start the node", "Check the topic's name and any --ros-args."):
        rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
        node = EngineNode(engine, settings)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    with ThreadPoolExecutor(1) as receiver:
        receiving = receiver.submit(executor.spin)
        try:
            while not stops and not receiving.done():
                node.work_once(_SIGNAL_POLL_SECONDS)
        finally:
            executor.shutdown()
    node.destroy_node()
    rclpy.shutdown()
    if not stops:
        receiving.result()
