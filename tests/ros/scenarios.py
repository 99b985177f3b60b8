"""What test_node.py runs under ROS: scenarios.py NAME PLAN"""

import importlib.util
import json
import sys
import types
from itertools import chain

import numpy as np
from geometry_msgs.msg import Pose, PoseWithCovariance, Vector3
from rclpy.serialization import serialize_message
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

import edge3d
from edge3d.checking.street import street
from edge3d.io.messages import Message, decode
from edge3d.tasks.detect.boxes import Detections
from support.ros_peer import EDGE3D, Peer, boxes_in, cloud_message

PADDED = np.dtype({"intensity": ("u1", 0), "z": ("<f4", 3), "x": ("<f4", 8), "y": ("<f4", 17)})


def padded(points):
    rows = np.zeros(len(points), PADDED)
    for name, column in zip(("x", "y", "z", "intensity"), points.T, strict=False):
        rows[name] = column
    return cloud_message(rows)


def detector(plan):
    sweep = street(12_000, np.random.default_rng(0))[0].astype(np.float32)
    outputs = edge3d.Engine(plan).run({"points": sweep[None]})
    good, bad = padded(sweep), padded(sweep)
    bad.width += 1
    command = [EDGE3D, "ros", plan, "--topic", "/points", "--ros-args", "-r", "__node:=front"]
    with Peer(command, MarkerArray, "/front/markers") as peer:
        peer.ask(good, 1)
        for message in (bad, PointCloud2()):
            peer.send(message, 2)
            peer.wait(0.1)
        header, answer = peer.ask(good, 3)
        for number in range(10, 60):
            peer.send(good, number)
        peer.ask(good, 60)
        peer.next_status()
        return {
            "boxes": boxes_in(answer.markers).tolist(),
            "expected": outputs["boxes"][outputs["scores"] > 0.6].tolist(),
            "header": [header.stamp.sec, header.stamp.nanosec, header.frame_id],
            "answered": [x[1].stamp.sec for x in sorted(chain(*peer.answers.values()))],
            "status": peer.next_status(),
            "end": peer.interrupt(),
        }


def segmenter(plan):
    cloud = np.random.default_rng(0).random((50, 4)) * [1, 1, 1, 255]
    cloud[7, 0] = np.nan
    command = [EDGE3D, "ros", plan, "--category", "mug"]
    with Peer(command, PointCloud2, "/edge3d/labelled_points") as peer:
        rows = decode(Message(serialize_message(peer.ask(padded(cloud), 1)[1]))).records[0]
        return {"cloud": cloud.tolist(), "x": rows["x"].tolist(), "labels": rows["label"].tolist()}


def classifier(plan):
    cloud = np.random.default_rng(0).random((500, 3), np.float32)
    engine = edge3d.Engine(plan)
    with Peer([EDGE3D, "ros", plan], MarkerArray, "/edge3d/markers") as peer:
        text = peer.ask(padded(cloud), 1)[1].markers[-1].text
    return {"text": text, "expected": engine.labels[engine(cloud[None]).argmax()]}


def _stand_in_for_vision_msgs():
    """With the members of vision_msgs 4.1.1, and no others."""
    module = sys.modules["vision_msgs.msg"] = types.ModuleType("vision_msgs.msg")

    def define(name, **members):
        def start(self, **given):
            for key, value in ({key: kind() for key, kind in members.items()} | given).items():
                setattr(self, key, value)

        def assign(self, key, value):
            assert type(value) is members[key], (name, key, value)
            object.__setattr__(self, key, value)

        setattr(module, name, type(name, (), {"__init__": start, "__setattr__": assign}))
        return getattr(module, name)

    hypothesis = define("ObjectHypothesis", class_id=str, score=float)
    define("ObjectHypothesisWithPose", hypothesis=hypothesis, pose=PoseWithCovariance)
    box = define("BoundingBox3D", center=Pose, size=Vector3)
    define("Detection3D", header=Header, results=list, bbox=box, id=str)
    define("Detection3DArray", header=Header, detections=list)
    define("Classification", header=Header, results=list)


def vision_messages(_):
    if not importlib.util.find_spec("vision_msgs"):
        _stand_in_for_vision_msgs()
    from edge3d.ros import vision

    found = Detections(
        np.float32([[1, 2, 3, 4, 5, 6, np.pi / 3]]), np.float32([0.75]), np.int64([1])
    )
    (item,) = vision.detections(Header(frame_id="lidar"), found, ["Car", "Van"]).detections
    centre, size, turn = item.bbox.center.position, item.bbox.size, item.bbox.center.orientation
    classes = vision.classification(Header(), {"mug": 0.75, "cup": 0.25}).results
    return {
        "box": [centre.x, centre.y, centre.z, size.x, size.y, size.z, turn.z, turn.w],
        "names": [[x.class_id, x.score] for x in (item.results[0].hypothesis, *classes)],
    }


print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
