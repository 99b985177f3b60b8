"""The clouds in serialised ROS messages: PointCloud2, and Livox's CustomMsg."""

import functools
import re
import struct
from typing import Any, Literal, NamedTuple

import numpy as np

from edge3d.errors import import_extra
from edge3d.io.geometry import Geometry, check_count, from_records
from edge3d.io.point_cloud2 import records_of

_POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
_LIVOX_POINT = np.dtype(
    [("offset_time", "u4")]
    + [(axis, "f4") for axis in "xyz"]
    + [(name, "u1") for name in ("reflectivity", "tag", "line")]
)


class Message(NamedTuple):
    data: bytes
    type_name: str
    is_ros1: bool


class Decoded(NamedTuple):
    geometry: Geometry | None  # None for a message of no points.
    stamp_ns: int
    frame_id: str


def holds_cloud(type_name: str) -> bool:
    return bool(re.fullmatch(r".*/PointCloud2|livox\w*/(msg/)?CustomMsg", type_name))


def decode(message: Message) -> Decoded:
    if message.type_name.endswith("CustomMsg"):
        return _livox(message)
    types = _types(message.is_ros1)
    deserialize = types.deserialize_ros1 if message.is_ros1 else types.deserialize_cdr
    cloud = deserialize(message.data, _POINT_CLOUD)
    stamp = cloud.header.stamp
    geometry = from_records(records_of(cloud)) if cloud.height * cloud.width else None
    return Decoded(geometry, stamp.sec * 10**9 + stamp.nanosec, cloud.header.frame_id)


@functools.cache
def _types(is_ros1: bool) -> Any:
    types = import_extra("rosbags.typesys", "formats")
    return types.get_typestore(types.Stores.ROS1_NOETIC if is_ros1 else types.Stores.LATEST)


def _livox(message: Message) -> Decoded:
    """A general decoder would make a Python object of every point."""
    # ROS 1 starts with a sequence number, and ROS 2 with the byte order. Only ROS 2 aligns.
    body, is_aligned = memoryview(message.data)[4:], not message.is_ros1
    order: Literal["<", ">"] = ">" if is_aligned and message.data[1] == 0 else "<"
    seconds, nanoseconds, length = struct.unpack_from(order + "III", body)
    frame_id, at = str(body[12 : 12 + length], errors="replace").rstrip("\0"), 12 + length
    at += -at % 8 * is_aligned
    (count,) = struct.unpack_from(order + "16xI", body, at)  # After timebase, point_num and ids.
    check_count(count)
    point = _LIVOX_POINT.newbyteorder(order)
    step = point.itemsize + -point.itemsize % 4 * is_aligned
    if at + 20 + (count - 1) * step + point.itemsize > len(body):
        raise ValueError(f"it is too short for its {count} points")
    geometry = from_records(np.ndarray(count, point, body, at + 20, (step,))) if count else None
    return Decoded(geometry, seconds * 10**9 + nanoseconds, frame_id)
