"""Runs a detector's engine on sweeps."""

from collections.abc import Sequence

import numpy as np

from edge3d.errors import Error
from edge3d.runtime.engine import Engine
from edge3d.tasks.detect.average_precision import Precision, average_precisions
from edge3d.tasks.detect.boxes import Detections
from edge3d.tasks.detect.ground import ENOUGH_POINTS, check_sweep
from edge3d.tasks.detect.scene import Scene
from edge3d.tasks.feeding import as_input
from edge3d.terminal import track

TOO_MANY_OBJECTS = (
    "has more objects than the engine has room for, so some are missing. Export the model again "
    "with a larger --capacity."
)


def detect(engine: Engine, points: np.ndarray, name: str = "the sweep") -> Detections:
    """Refuses a sweep [N, 3] that is plainly not in the engine's frame or units."""
    if (sensor_height := engine.manifest.settings.get("sensor_height")) is not None:
        check_sweep(points[:, :3], sensor_height, name)
    return _run(engine, points)


class SensorDetector:
    """For one sensor's sweeps in turn. Its frame and units are checked until a sweep shows them to
    be right: the check takes longer than a detection, and a ramp later on is no fault."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._is_checked = engine, False

    def detect(self, points: np.ndarray, name: str = "the sweep") -> Detections:
        if self._is_checked:
            return _run(self._engine, points)
        found = detect(self._engine, points, name)
        self._is_checked = len(points) >= ENOUGH_POINTS
        return found


def class_names(engine: Engine, found: Detections) -> list[str]:
    return engine.labels or engine.manifest.class_names(found.labels.max(initial=0) + 1)


def evaluate(engine: Engine, scenes: Sequence[Scene]) -> list[Precision]:
    labels = engine.labels or []
    if not any((scene.labels(labels) >= 0).any() for scene in scenes):
        raise Error(
            f"the data has no box of the engine's classes: {', '.join(labels) or 'it names none'}. "
            "Name its boxes so, or train on it."
        )
    found, refusals = [], []
    for number, scene in enumerate(track(scenes, "Detecting"), 1):
        try:
            found.append(detect(engine, scene.points, f"sweep {number}"))
        except Error as error:  # A few sweeps may be of a ramp or a bridge, and they count too.
            refusals.append(error)
            found.append(_run(engine, scene.points))
    if len(refusals) > len(scenes) / 2:
        raise refusals[0]
    return average_precisions(scenes, found, labels)


def _run(engine: Engine, points: np.ndarray) -> Detections:
    outputs = engine.run(as_input(engine.manifest.inputs, [points]))
    wanted = ("boxes", "scores", "labels", "overflow")
    return Detections.of(*(outputs[name][0] for name in wanted if name in outputs))
