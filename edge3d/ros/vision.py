"""Results as vision_msgs 4, the version of Humble and later."""

from collections.abc import Mapping, Sequence

from std_msgs.msg import Header
from vision_msgs.msg import (
    Classification,
    Detection3D,
    Detection3DArray,
    ObjectHypothesis,
    ObjectHypothesisWithPose,
)

from edge3d.ros.poses import set_box
from edge3d.tasks.detect.boxes import Detections


def detections(header: Header, found: Detections, names: Sequence[str]) -> Detection3DArray:
    items = []
    rows = zip(found.boxes.tolist(), found.scores.tolist(), found.labels, strict=True)
    for box, score, label in rows:
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = names[label], score
        item = Detection3D(header=header, results=[result])
        set_box(item.bbox.center, item.bbox.size, box)
        result.pose.pose = item.bbox.center
        items.append(item)
    return Detection3DArray(header=header, detections=items)


def classification(header: Header, scores: Mapping[str, float]) -> Classification:
    results = [ObjectHypothesis(class_id=name, score=score) for name, score in scores.items()]
    return Classification(header=header, results=results)
