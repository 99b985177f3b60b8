"""A detector's box in ROS's terms."""

import math
from collections.abc import Sequence

from geometry_msgs.msg import Pose, Vector3


def set_box(pose: Pose, size: Vector3, box: Sequence[float]) -> None:
    """In place, since making a message costs rclpy far more than changing one."""
    centre, turn = pose.position, pose.orientation
    centre.x, centre.y, centre.z, size.x, size.y, size.z, yaw = box
    turn.z, turn.w = math.sin(yaw / 2), math.cos(yaw / 2)
