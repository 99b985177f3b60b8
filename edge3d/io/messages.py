"""The clouds in serialised ROS messages, read where they lie: PointCloud2 and Livox's CustomMsg.

rclpy would copy a PointCloud2 several times, and any general decoder makes a Python object of
each Livox point.
"""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from edge3d.io.fields import of_records
from edge3d.io.geometry import Geometry, check_count, coordinates_of, from_records

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))

_LIVOX_POINT = np.dtype(
    [("offset_time", "u4")]
    + [(axis, "f4") for axis in "xyz"]
    + [(name, "u1") for name in ("reflectivity", "tag", "line")]
)


class Message(NamedTuple):
    data: bytes
    type_name: str = POINT_CLOUD
    is_ros1: bool = False


@dataclass(frozen=True)
class Scan:
    records: np.ndarray  # A view of the message's points, with its own fields, types and padding.
    stamp_ns: int
    frame_id: str

    def geometry(self) -> Geometry | None:
        """None for a message of no points."""
        return from_records(self.records) if self.records.size else None

    def points(self, of: str, fields: Sequence[str], intensity_max: float | None) -> np.ndarray:
        """[N, 3 + fields] in one copy, absent points too. Float32, unless that would round it."""
        columns = coordinates_of(self.records)
        dtype = np.result_type(np.float32, *columns)
        if fields:
            columns += of_records(self.records).take(fields, of, intensity_max)
        return np.stack(columns, axis=1, dtype=dtype)


def holds_cloud(type_name: str) -> bool:
    return bool(re.fullmatch(r".*/PointCloud2|livox\w*/(msg/)?CustomMsg", type_name))


def decode(message: Message) -> Scan:
    members = _Members(message)
    seconds, nanoseconds, frame_id = members.number("i"), members.number("I"), members.text()
    read = _livox_points if message.type_name.endswith("CustomMsg") else _point_cloud_points
    return Scan(read(members), seconds * 10**9 + nanoseconds, frame_id)


class _Members:
    """A message's members in turn. ROS 2 aligns each number to its size, and ROS 1 does not."""

    def __init__(self, message: Message) -> None:
        # ROS 1 starts with a sequence number, and ROS 2 with its byte order.
        self._body, self._at = memoryview(message.data)[4:], 0
        self.is_aligned = not message.is_ros1
        is_big = self.is_aligned and not message.data[1] & 1
        self.order: Literal["<", ">"] = ">" if is_big else "<"

    def take(self, size: int) -> memoryview:
        start, self._at = self._at, self._at + size
        if self._at > len(self._body):
            raise ValueError("it is cut short")
        return self._body[start : self._at]

    def number(self, code: str) -> Any:
        size = struct.calcsize(code)
        self._at += -self._at % size * self.is_aligned
        return struct.unpack(self.order + code, self.take(size))[0]

    def text(self) -> str:
        return str(self.take(self.number("I")), errors="replace").rstrip("\0")


def _point_cloud_points(members: _Members) -> np.ndarray:
    height, width, field_count = map(members.number, "III")
    listed: list[Any] = [(members.text(), *map(members.number, "IBI")) for _ in range(field_count)]
    is_big, step, row_step, size = map(members.number, "BIII")
    data = members.take(size)
    check_count(height * width)
    if not height * width:
        return np.empty(0)
    # PCL names all of its padding "_", and some drivers leave `count` and `row_step` unset.
    fields = {
        name: (np.dtype("<>"[bool(is_big)] + FIELD_TYPES[code]), offset)
        for name, offset, code, count in listed
        if code in FIELD_TYPES and count <= 1 and name not in ("", "_")
    }
    row_step = max(row_step, width * step)
    if outside := [name for name, (kind, at) in fields.items() if at + kind.itemsize > step]:
        raise ValueError(f"its field {outside[0]} lies beyond its point_step of {step}")
    if (needed := (height - 1) * row_step + width * step) > size:
        raise ValueError(f"its points need {needed} bytes, and it has {size}")
    formats, offsets = [x[0] for x in fields.values()], [x[1] for x in fields.values()]
    layout: Any = {"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": step}
    return np.ndarray((height, width), np.dtype(layout), data, 0, (row_step, step))


def _livox_points(members: _Members) -> np.ndarray:
    *_, count = map(members.number, "QIBBBBI")  # After timebase, point_num, lidar_id and rsvd.
    check_count(count)
    point = _LIVOX_POINT.newbyteorder(members.order)
    step = point.itemsize + -point.itemsize % 4 * members.is_aligned
    data = members.take(count and (count - 1) * step + point.itemsize)
    return np.ndarray(count, point, data, 0, (step,))
