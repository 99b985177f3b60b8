"""The first PointCloud2 message of a ROS 1 bag, a ROS 2 bag or an MCAP file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from edge3d.errors import Error, import_extra
from edge3d.io.geometry import Geometry, check_count, from_records

_POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))


def read(path: Path, topic: str | None) -> Geometry:
    first_message = _from_mcap if path.suffix.lower() == ".mcap" else _from_bag
    data, is_ros1 = first_message(path, topic)
    types = import_extra("rosbags.typesys", "formats")
    if is_ros1:
        return _points(
            types.get_typestore(types.Stores.ROS1_NOETIC).deserialize_ros1(data, _POINT_CLOUD)
        )
    return _points(types.get_typestore(types.Stores.LATEST).deserialize_cdr(data, _POINT_CLOUD))


def _from_bag(path: Path, topic: str | None) -> tuple[bytes, bool]:
    is_ros1 = path.suffix.lower() == ".bag"
    with import_extra(f"rosbags.rosbag{1 if is_ros1 else 2}", "formats").Reader(path) as bag:
        clouds = [c for c in bag.connections if c.msgtype == _POINT_CLOUD]
        topic = _choose(path, (c.topic for c in clouds), topic)
        for _, _, data in bag.messages([c for c in clouds if c.topic == topic]):
            return data, is_ros1
    raise ValueError(f"it has no message on {topic}")


def _from_mcap(path: Path, topic: str | None) -> tuple[bytes, bool]:
    with path.open("rb") as file:
        reader = import_extra("mcap.reader", "formats").make_reader(file, validate_crcs=True)
        summary = reader.get_summary()
        if summary is None:
            raise Error(f"{path} has no index. Repair it with `mcap recover`.")
        schemas = {key for key, s in summary.schemas.items() if s.name.endswith("/PointCloud2")}
        topics = (c.topic for c in summary.channels.values() if c.schema_id in schemas)
        topic = _choose(path, topics, topic)
        for _, channel, message in reader.iter_messages(topics=[topic]):
            return message.data, channel.message_encoding == "ros1"
    raise ValueError(f"it has no message on {topic}")


def _choose(path: Path, topics: Iterable[str], wanted: str | None) -> str:
    found = sorted(set(topics))
    if not found:
        raise Error(f"{path} has no PointCloud2 topic. Record one.")
    if wanted in found or (wanted is None and len(found) == 1):
        return wanted or found[0]
    raise Error(f"{path} has clouds on {', '.join(found)}. Name one of them as the topic.")


def _points(cloud: Any) -> Geometry:
    check_count(cloud.height * cloud.width)
    order = ">" if cloud.is_bigendian else "<"
    fields = [field for field in cloud.fields if field.datatype in _FIELD_TYPES]
    dtype = np.dtype(
        {
            "names": [field.name for field in fields],
            "formats": [order + _FIELD_TYPES[field.datatype] for field in fields],
            "offsets": [field.offset for field in fields],
            "itemsize": cloud.point_step,
        }
    )
    # Some drivers leave row_step unset.
    strides = (max(cloud.row_step, cloud.width * cloud.point_step), cloud.point_step)
    return from_records(np.ndarray((cloud.height, cloud.width), dtype, cloud.data, 0, strides))
