"""Writes PointCloud2 messages and bags."""

import functools

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from edge3d.io.messages import FIELD_TYPES

CLOUD = "sensor_msgs/msg/PointCloud2"
START_NS = 1_700_000_000_123_456_789
PERIOD_NS = 100_000_000


@functools.cache
def types_of(is_ros1):
    return get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)


def records(points, names=("x", "y", "z")):
    return np.rec.fromarrays(points.T.astype("<f4"), names=names)


def header(index, is_ros1):
    kinds = types_of(is_ros1).types
    stamp = kinds["builtin_interfaces/msg/Time"](*divmod(START_NS + index * PERIOD_NS, 10**9))
    return kinds["std_msgs/msg/Header"](*[index] * is_ros1, stamp, "lidar")


def serialized(message, is_ros1):
    types = types_of(is_ros1)
    return bytes(
        (types.serialize_ros1 if is_ros1 else types.serialize_cdr)(message, message.__msgtype__)
    )


def cloud_message(rows, index=0, is_ros1=False):
    """From a structured array, with its own offsets, types and byte order."""
    kinds, codes = types_of(is_ros1).types, {name: code for code, name in FIELD_TYPES.items()}
    fields = [
        kinds["sensor_msgs/msg/PointField"](name, offset, codes[dtype.str[1:]], 1)
        for name, (dtype, offset) in rows.dtype.fields.items()
    ]
    is_big, data = rows.dtype[0].str[0] == ">", np.frombuffer(rows.tobytes(), np.uint8)
    sizes = (is_big, rows.itemsize, rows.nbytes, data, False)
    return serialized(kinds[CLOUD](header(index, is_ros1), 1, len(rows), fields, *sizes), is_ros1)


def write(folder, kind, messages, message_type=CLOUD):
    """`kind` is "bag", "sqlite3" or "mcap". A message is a structured array, or bytes."""
    is_ros1 = kind == "bag"
    path = folder / ("drive.bag" if is_ros1 else "drive")
    if is_ros1:
        writer = rosbag1.Writer(path)
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind.upper()])
    with writer:
        topic = writer.add_connection("/points", message_type, typestore=types_of(is_ros1))
        for index, x in enumerate(messages):
            data = x if isinstance(x, bytes) else cloud_message(x, index, is_ros1)
            writer.write(topic, START_NS + index * PERIOD_NS, data)
    return path
