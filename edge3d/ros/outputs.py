"""Each task's topics. A message is made only while someone listens for it."""

import array
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from edge3d.io.ply import label_colours
from edge3d.ros.markers import Markers
from edge3d.runtime.engine import Engine
from edge3d.tasks import task_of
from edge3d.tasks.classify import UNKNOWN, classify, is_unknown
from edge3d.tasks.detect.boxes import Detections
from edge3d.tasks.detect.sweeps import TOO_MANY_OBJECTS, SensorDetector, class_names
from edge3d.tasks.segment import Segmentation, segment

Found = TypeVar("Found")

_QUEUE = 5
_LABELLED_POINT = np.dtype([*((name, "<f4") for name in ("x", "y", "z", "rgb")), ("label", "<i4")])


class Outputs(ABC, Generic[Found]):
    def __init__(self, node: Node, engine: Engine) -> None:
        self._node, self._engine = node, engine
        self._topics: list[tuple[Any, Callable[[Header, np.ndarray, Found], Any]]] = []

    @abstractmethod
    def compute(self, points: np.ndarray) -> Found: ...

    def publish(self, header: Header, points: np.ndarray, found: Found) -> None:
        for publisher, make in self._topics:
            if publisher.get_subscription_count():
                publisher.publish(make(header, points, found))

    def _offer(
        self, kind: type, name: str, make: Callable[[Header, np.ndarray, Found], Any]
    ) -> None:
        self._topics.append((self._node.create_publisher(kind, f"~/{name}", _QUEUE), make))

    def _vision_messages(self, topic: str) -> Any:
        """None where that package, which ROS does not install by default, is missing."""
        try:
            from edge3d.ros import vision
        except ImportError:
            self._node.get_logger().warning(
                f"There will be no ~/{topic}, since vision_msgs 4 or later is not installed. "
                "Run: sudo apt install ros-$ROS_DISTRO-vision-msgs"
            )
            return None
        return vision


class _Boxes(Outputs[Detections]):
    def __init__(self, node: Node, engine: Engine, min_score: float) -> None:
        super().__init__(node, engine)
        self._detector, self._min_score = SensorDetector(engine), min_score
        markers = Markers()
        if vision := self._vision_messages("detections"):
            self._offer(
                vision.Detection3DArray,
                "detections",
                lambda header, _, found: vision.detections(
                    header, found, class_names(engine, found)
                ),
            )
        self._offer(
            MarkerArray,
            "markers",
            lambda header, _, found: markers.of_boxes(header, found, class_names(engine, found)),
        )

    def compute(self, points: np.ndarray) -> Detections:
        found = self._detector.detect(points).above(self._min_score)
        if found.overflow > self._min_score:
            logger = self._node.get_logger()
            logger.warning(f"A sweep {TOO_MANY_OBJECTS}", throttle_duration_sec=10.0)
        return found


class _Classes(Outputs[dict[str, float]]):
    def __init__(self, node: Node, engine: Engine, category: str | None) -> None:
        super().__init__(node, engine)
        self._category = category
        if vision := self._vision_messages("classification"):
            self._offer(
                vision.Classification,
                "classification",
                lambda header, _, scores: vision.classification(header, scores),
            )
        self._offer(MarkerArray, "markers", Markers().of_class)

    def compute(self, points: np.ndarray) -> dict[str, float]:
        scores = classify(self._engine, points, self._category)
        # Listeners take the first hypothesis, or else the likeliest.
        return {UNKNOWN: 1.0} if is_unknown(self._engine, scores) else scores


class _Parts(Outputs[Segmentation]):
    def __init__(self, node: Node, engine: Engine, category: str | None) -> None:
        super().__init__(node, engine)
        self._category = category
        self._offer(PointCloud2, "labelled_points", _labelled_cloud)

    def compute(self, points: np.ndarray) -> Segmentation:
        return segment(self._engine, points, self._category)


def outputs_for(node: Node, engine: Engine, min_score: float, category: str | None) -> Outputs[Any]:
    if (task := task_of(engine)) == "detect":
        return _Boxes(node, engine, min_score)
    return _Parts(node, engine, category) if task == "segment" else _Classes(node, engine, category)


def _labelled_cloud(header: Header, points: np.ndarray, found: Segmentation) -> PointCloud2:
    # PCL's colours: three bytes in the bits of a float. The label -1 takes the last of them.
    colours = label_colours(np.append(np.arange(found.scores.shape[1]), -1))
    packed = (colours @ np.array([1 << 16, 1 << 8, 1])).astype("<u4").view("<f4")
    rows = np.rec.fromarrays([*points.T[:3], packed[found.labels], found.labels], _LABELLED_POINT)
    fields = [
        PointField(name=name, offset=4 * index, datatype=kind, count=1)
        for index, name in enumerate(_LABELLED_POINT.names or ())
        for kind in [PointField.INT32 if name == "label" else PointField.FLOAT32]
    ]
    cloud = PointCloud2(header=header, height=1, width=len(rows), fields=fields, is_dense=True)
    cloud.point_step, cloud.row_step = rows.itemsize, rows.nbytes
    cloud.data = array.array("B", rows.tobytes())  # Any other type is checked byte by byte.
    return cloud
