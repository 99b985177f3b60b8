"""A folder of sweeps, with or without train/ and test/, and a text file of boxes beside each."""

from pathlib import Path

import numpy as np

from edge3d.errors import Error
from edge3d.io import SUFFIXES, read_points, without_missing_returns
from edge3d.tasks.detect.boxes import contains
from edge3d.tasks.detect.scene import Scene
from edge3d.terminal import track
from edge3d_train.data.box_files import read_boxes
from edge3d_train.data.dataset import Dataset
from edge3d_train.data.splits import UNSPLIT, split_named


def is_layout(root: Path) -> bool:
    return any(path.with_suffix(".txt").is_file() for path in _splits_of_clouds(root))


def read(root: Path) -> Dataset:
    splits = _splits_of_clouds(root)
    if UNSPLIT in splits.values() and any(splits.values()):
        loose = next(path for path, split in splits.items() if not split)
        raise Error(f"{loose} is in no split, though other files are. Move it to train/ or test/.")
    scenes = [_scene(path) for path in track(list(splits), f"Reading {root.name}")]
    is_hit = [contains(box, scene.points).any() for scene in scenes for box in scene.boxes]
    if sum(is_hit) < len(is_hit) / 2:
        raise Error(
            f"most boxes in {root} hold no point. Give each in its cloud's own frame and units, "
            "as x y z length width height yaw class, where z is the box's centre."
        )
    spellings = {name.casefold(): name for scene in scenes[::-1] for name in scene.names.tolist()}
    return Dataset.of_scenes(scenes, sorted(spellings.values()), list(splits.values()))


def _splits_of_clouds(root: Path) -> dict[Path, str]:
    folders = {root: split_named(root.resolve().name) or UNSPLIT}
    folders |= {x: split for x in sorted(root.iterdir()) if (split := split_named(x.name))}
    return {
        path: split
        for folder, split in folders.items()
        for path in sorted(folder.glob("[!.]*"))
        if path.suffix.lower() in SUFFIXES - {".txt"} and path.is_file()
    }


def _scene(cloud: Path) -> Scene:
    path = cloud.with_suffix(".txt")
    if not path.is_file():
        raise Error(f"{cloud} has no {path.name}. For a sweep with no objects, add an empty one.")
    boxes, names = read_boxes(path)
    points = without_missing_returns(read_points(cloud)).astype(np.float32)
    return Scene(points, boxes, names, np.zeros(len(boxes), int))
