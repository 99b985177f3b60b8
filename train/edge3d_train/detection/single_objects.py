"""Makes cutouts of a classifier's data set, such as Sydney's, whose objects have no boxes.

One side of a slender object shows its whole size, so a box can be fitted to it. People so become
more examples of their class, and poles and trunks examples of what is not to be found.
"""

from collections.abc import Sequence

import numpy as np

from edge3d.errors import Error
from edge3d.tasks.detect.boxes import turned
from edge3d_train.data import Dataset
from edge3d_train.detection.pasting import Cutout

_WIDEST, _LOWEST = 1.3, 0.8  # Metres.
_MARGINS = np.array([0.15, 0.15, 0.1])  # A scan misses an object's far side.
_LIFT = np.array([0, 0, 0.03])  # And its foot is taken away with the ground.


def slender_cutouts(objects: Dataset, labels: list[str], known: Sequence[Cutout]) -> list[Cutout]:
    """Each stands as far off as the sensor that scanned `known` would give it as many points."""
    names = [label.casefold() for label in labels]
    returns = np.median([len(x.points) * x.distance**2 / _frontage(x.box[3:6]) for x in known])
    cutouts: list[Cutout] = []
    for cloud, label in zip(objects.clouds, objects.labels, strict=True):
        footprint = cloud[:, :2] - cloud[:, :2].mean(0)
        x, y = np.linalg.eigh(footprint.T @ footprint).eigenvectors[:, -1]
        points = turned(cloud, -np.arctan2(y, x))
        size = np.ptp(points, axis=0) + _MARGINS
        if size[:2].max() > _WIDEST or size[2] < _LOWEST:
            continue
        points -= (points.min(0) + points.max(0)) / 2 - _LIFT
        distance = np.sqrt(returns * _frontage(size) / len(points))
        box = np.array([distance, 0, 0, *size, len(cutouts)], np.float32)  # Any heading will do.
        name = objects.class_names[label].casefold()
        cutouts.append(Cutout(points, box, names.index(name) if name in names else -1))
    if not cutouts:
        raise Error(
            f"no object to paste is under {_WIDEST} m wide and over {_LOWEST} m tall. Give people "
            "or poles, in metres and z up."
        )
    return cutouts


def _frontage(size: np.ndarray) -> float:
    return float(size[:2].mean() * size[2])
