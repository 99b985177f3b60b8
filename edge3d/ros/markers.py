"""Results as RViz draws them."""

from collections.abc import Mapping, Sequence

import numpy as np
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from edge3d.io.ply import label_colours
from edge3d.ros.poses import set_box
from edge3d.tasks.detect.boxes import Detections

_BOX_OPACITY = 0.4
_TEXT_METRES = 0.5


class Markers:
    """Each array starts by clearing the last, and is valid until the next: its parts are reused."""

    def __init__(self) -> None:
        self._clearing = Marker(action=Marker.DELETEALL)
        self._boxes: list[Marker] = []
        self._captions: list[Marker] = []

    def of_boxes(self, header: Header, found: Detections, names: Sequence[str]) -> MarkerArray:
        markers = []
        colours = (label_colours(found.labels) / 255).tolist()
        for index, box in enumerate(found.boxes.tolist()):
            if index == len(self._boxes):
                self._boxes.append(Marker(ns="boxes", id=index, type=Marker.CUBE))
            cube = self._boxes[index]
            set_box(cube.pose, cube.scale, box)
            cube.color.r, cube.color.g, cube.color.b = colours[index]
            cube.color.a = _BOX_OPACITY
            text = f"{names[found.labels[index]]} {found.scores[index]:.2f}"
            above = (*box[:2], box[2] + box[5] / 2 + _TEXT_METRES)
            markers += [cube, self._caption(index, text, above, _TEXT_METRES)]
        return self._array(header, markers)

    def of_class(
        self, header: Header, points: np.ndarray, scores: Mapping[str, float]
    ) -> MarkerArray:
        name, score = next(iter(scores.items()))
        low, high = points[:, :3].min(axis=0).astype(float), points[:, :3].max(axis=0)
        height = float((high - low).max()) / 8 or _TEXT_METRES
        above = [*((low + high)[:2] / 2).tolist(), float(high[2]) + height]
        return self._array(header, [self._caption(0, f"{name} {score:.2f}", above, height)])

    def _caption(self, index: int, text: str, place: Sequence[float], height: float) -> Marker:
        if index == len(self._captions):
            self._captions.append(Marker(ns="labels", id=index, type=Marker.TEXT_VIEW_FACING))
            white = self._captions[index].color
            white.r = white.g = white.b = white.a = 1.0
        caption = self._captions[index]
        caption.text, caption.scale.z = text, height
        position = caption.pose.position
        position.x, position.y, position.z = place
        return caption

    def _array(self, header: Header, markers: list[Marker]) -> MarkerArray:
        markers = [self._clearing, *markers]
        for marker in markers:
            marker.header = header
        return MarkerArray(markers=markers)
