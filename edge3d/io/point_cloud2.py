"""sensor_msgs/PointCloud2, from a bag or from rclpy, read where it lies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edge3d.io.fields import of_records
from edge3d.io.geometry import check_count, coordinates_of

FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))


def records_of(message: Any) -> np.ndarray:
    """A view [height, width] of its points, whatever its fields' order, types and padding."""
    height, width, step = message.height, message.width, message.point_step
    check_count(height * width)
    order = ">" if message.is_bigendian else "<"
    # PCL names all of its padding "_", and some drivers leave `count` unset.
    fields = {
        x.name: (order + FIELD_TYPES[x.datatype], x.offset)
        for x in message.fields
        if x.datatype in FIELD_TYPES and x.count <= 1 and x.name not in ("", "_")
    }
    if outside := [name for name, (kind, at) in fields.items() if at + int(kind[2]) > step]:
        raise ValueError(f"its field {outside[0]} lies beyond its point_step of {step}")
    row_step = max(message.row_step, width * step)  # Some leave this unset too.
    if (needed := (height - 1) * row_step + width * step) > len(message.data):
        raise ValueError(f"its points need {needed} bytes, and it has {len(message.data)}")
    formats, offsets = [x[0] for x in fields.values()], [x[1] for x in fields.values()]
    dtype = np.dtype({"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": step})
    return np.ndarray((height, width), dtype, message.data, 0, (row_step, step))


def cloud_of(
    message: Any, of: str, fields: Sequence[str] = (), intensity_max: float | None = None
) -> np.ndarray:
    """[N, 3 + fields] in one copy, absent points included. Float32, unless that would round it."""
    records = records_of(message)
    columns = coordinates_of(records)
    dtype = np.result_type(np.float32, *columns)
    if fields:
        columns += of_records(records).take(fields, of, intensity_max)
    return np.stack(columns, axis=1, dtype=dtype)
