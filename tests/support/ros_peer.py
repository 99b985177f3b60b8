"""The other end of the node's topics: a sensor and a listener. It needs ROS: see `ros.run`."""

import array
import signal
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2, PointField

import edge3d
from edge3d.io.messages import FIELD_TYPES
from support import ros

EDGE3D = Path(edge3d.__file__).with_name("__main__.py")


def cloud_message(rows):
    """From a structured array."""
    codes = {name: code for code, name in FIELD_TYPES.items()}
    fields = [
        PointField(name=name, offset=offset, datatype=codes[dtype.str[1:]], count=1)
        for name, (dtype, offset) in rows.dtype.fields.items()
    ]
    message = PointCloud2(height=1, width=len(rows), fields=fields, point_step=rows.itemsize)
    message.header.frame_id, message.row_step = "lidar", rows.nbytes
    message.data = array.array("B", rows.tobytes())
    return message


def boxes_in(markers):
    """[K, 7], from a MarkerArray."""
    cubes = [(x.pose.position, x.scale, x.pose.orientation) for x in markers if x.ns == "boxes"]
    rows = [[p.x, p.y, p.z, s.x, s.y, s.z, 2 * np.arctan2(q.z, q.w)] for p, s, q in cubes]
    return np.reshape(rows, (-1, 7))


class Peer:
    """Starts `command` with this Python, and listens to its topic `name`."""

    def __init__(self, command, kind, name):
        if not rclpy.ok():
            rclpy.init()
        self.process = subprocess.Popen(
            [*ros.python_command(), *map(str, command)], stderr=subprocess.PIPE, text=True
        )
        self.answers = defaultdict(list)  # By the second in their stamp, with their arrival times.
        self.statuses = []
        self._node, self._executor = rclpy.create_node("peer"), SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self._sensor = self._node.create_publisher(PointCloud2, "/points", qos_profile_sensor_data)
        self._node.create_subscription(kind, name, self._hear, 100)
        self._node.create_subscription(
            DiagnosticArray, "/diagnostics", lambda x: self.statuses.extend(x.status), 10
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._node.destroy_node()

    def _hear(self, message):
        header = message.header if hasattr(message, "header") else message.markers[-1].header
        self.answers[header.stamp.sec].append((time.perf_counter(), header, message))

    def send(self, message, number):
        message.header.stamp.sec, message.header.stamp.nanosec = number, 7
        self._sensor.publish(message)

    def wait(self, seconds, until=lambda: False):
        deadline = time.perf_counter() + seconds
        while not until() and (left := deadline - time.perf_counter()) > 0:
            self._executor.spin_once(timeout_sec=left)
        assert self.process.poll() is None, self.process.stderr.read()
        return until()

    def ask(self, message, number):
        """Sends until it is answered, since a sensor's topic may lose messages."""
        for _ in range(200):
            self.send(message, number)
            if self.wait(0.3, lambda: self.answers[number]):
                return self.answers[number][0][1:]
        raise TimeoutError(f"no answer to frame {number}")

    def next_status(self):
        count = len(self.statuses)
        assert self.wait(30, lambda: len(self.statuses) > count)
        return {pair.key: float(pair.value) for pair in self.statuses[-1].values}

    def interrupt(self):
        """The node's exit status and its log."""
        self.process.send_signal(signal.SIGINT)
        log = self.process.communicate(timeout=30)[1]
        return self.process.returncode, log
