"""What `edge3d run` says of one cloud, as plain values."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from edge3d.errors import Error
from edge3d.files import replacing
from edge3d.io.ply import write_coloured
from edge3d.runtime.engine import Engine
from edge3d.tasks.classify import UNKNOWN, is_unknown, ranked_classes
from edge3d.tasks.detect.picture import save_scene
from edge3d.tasks.detect.sweeps import TOO_MANY_OBJECTS, SensorDetector, class_names
from edge3d.tasks.feeding import as_input, check_category
from edge3d.tasks.segment import segment
from edge3d.terminal import note

Result = dict[str, Any]


class Results:
    def __init__(
        self, engine: Engine, min_score: float, category: str | None, picture: str | None
    ) -> None:
        self.engine, self._task = engine, engine.task
        check_category(engine.manifest.inputs, category)
        self._min_score, self._category, self._picture = min_score, category, picture
        self.start_recording()

    def start_recording(self) -> None:
        """The clouds from here on may be another sensor's."""
        self._detector = SensorDetector(self.engine)

    def of(self, points: np.ndarray, name: str, output: Path | None) -> Result:
        """`output` is for a segmenter's labelled cloud, or the outputs of a model of no task."""
        if self._task == "detect":
            found = self._boxes(points, name)
        elif self._task == "segment":
            found = self._parts(points, output)
        elif self._task == "classify":
            found = self._classes(self._feeds(points))
        else:
            found = self._tensors(self._feeds(points), output)
        return {"points": len(points)} | found

    def of_arrays(self, feeds: dict[str, np.ndarray], name: str, output: Path | None) -> Result:
        """For a classifier, or a model of no task, whose inputs are no clouds."""
        if self._task != "classify":
            return self._tensors(feeds, output)
        if any(len(x) != 1 for x in feeds.values()):
            raise Error(f"{name} holds a batch. Save each item in a file of its own.")
        return self._classes(feeds)

    def _feeds(self, points: np.ndarray) -> dict[str, Any]:
        categories = [self._category] if self._category else None
        return as_input(self.engine.manifest.inputs, [points], categories)

    def _classes(self, feeds: dict[str, Any]) -> Result:
        scores = ranked_classes(self.engine, feeds)
        unknown = is_unknown(self.engine, scores)
        label = UNKNOWN if unknown else next(iter(scores))
        return {"label": label, "is_unknown": unknown, "scores": scores}

    def _boxes(self, points: np.ndarray, name: str) -> Result:
        found = self._detector.detect(points, name).above(self._min_score)
        names = class_names(self.engine, found)
        boxes = [
            {"label": names[label], "score": score, "centre": x[:3], "size": x[3:6], "yaw": x[6]}
            for x, score, label in zip(
                found.boxes.tolist(), found.scores.tolist(), found.labels, strict=True
            )
        ]
        if is_full := found.overflow > self._min_score:
            note(f"{name} {TOO_MANY_OBJECTS}")
        if self._picture:
            save_scene(self._picture, points[:, :3], found, names)
            self._picture = None
        return {"boxes": boxes, "is_full": is_full}

    def _parts(self, points: np.ndarray, output: Path | None) -> Result:
        found = segment(self.engine, points, self._category)
        if output:
            write_coloured(output, points, found.labels)
        names = self.engine.manifest.class_names(found.scores.shape[1])
        return {"output": output and str(output), "parts": found.part_sizes(names)}

    def _tensors(self, feeds: dict[str, Any], output: Path | None) -> Result:
        outputs = self.engine.run(feeds)
        if output:
            # numpy.savez would take an output named "file" for its own argument.
            with replacing(output) as file, zipfile.ZipFile(file, "w") as archive:
                for name, values in outputs.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, values)
        shapes = {name: list(values.shape) for name, values in outputs.items()}
        return {"output": output and str(output), "shapes": shapes}
