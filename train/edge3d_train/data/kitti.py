"""KITTI's 3D object benchmark, as published: training/{velodyne,label_2,calib}."""

from pathlib import Path

import numpy as np
from PIL import Image

from edge3d.errors import Error, explained
from edge3d.files import read_bytes
from edge3d.io import read_points
from edge3d.tasks.detect.scene import LEAST_PIXELS, Camera, Scene
from edge3d_train.data.dataset import Dataset
from edge3d_train.data.splits import TEST, TRAIN, UNSPLIT

CLASSES = ["Car", "Pedestrian", "Cyclist"]
_USUAL_PICTURE = (1242, 375)
_MOST_OCCLUSION, _MOST_TRUNCATION = (0, 1, 2), (0.15, 0.3, 0.5)  # For each difficulty.


def is_layout(root: Path) -> bool:
    return (root / "training/label_2").is_dir()


def read(root: Path) -> Dataset:
    """The frames of ImageSets/val.txt are the test split, and those of train.txt train."""
    if (root / "ImageSets").is_dir():
        splits = {
            frame: split
            for split, name in [(TRAIN, "train.txt"), (TEST, "val.txt")]
            for frame in _text(root / "ImageSets" / name).split()
        }
    else:
        splits = {path.stem: UNSPLIT for path in sorted(root.glob("training/label_2/*.txt"))}
    scenes = [_scene(root / "training", frame) for frame in splits]
    return Dataset.of_scenes(scenes, CLASSES, list(splits.values()))


def _text(path: Path) -> str:
    with explained(f"{path} is not text"):
        return read_bytes(path).decode("utf-8-sig")


def _scene(folder: Path, frame: str) -> Scene:
    to_camera, to_pixels = _calibration(folder / "calib" / f"{frame}.txt")
    path = folder / "label_2" / f"{frame}.txt"
    rows = [line.split() for line in _text(path).splitlines() if line.strip()]
    if any(len(row) not in (15, 16) for row in rows):
        raise Error(f"{path} is not a KITTI label file. Each line needs a class and 14 numbers.")
    with explained(f"{path} is not a KITTI label file"):
        values = np.array([row[1:15] for row in rows], float).reshape(-1, 14)
    names = np.array([row[0] for row in rows], str)
    skipped = names == "DontCare"
    camera = Camera(to_pixels @ to_camera, _picture_size(folder, frame), values[skipped, 3:7])
    points = read_points(folder / "velodyne" / f"{frame}.bin").astype(np.float32)
    values = values[~skipped]
    boxes = _boxes(values, np.linalg.inv(to_camera))
    return Scene(points[camera.sees(points)], boxes, names[~skipped], _difficulties(values), camera)


def _calibration(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """From the sweep to the rectified camera [4, 4], and from there to pixels [3, 4]."""
    entries = dict(line.split(":", 1) for line in _text(path).splitlines() if ":" in line)
    with explained(f"{path} is not a KITTI calibration", "It needs P2, R0_rect and Tr_velo_to_cam"):
        to_pixels, rectify, to_camera = (
            np.array(entries[key].split(), float).reshape(3, -1)
            for key in ("P2", "R0_rect", "Tr_velo_to_cam")
        )
        return np.vstack([rectify @ to_camera, [0, 0, 0, 1]]), to_pixels


def _picture_size(folder: Path, frame: str) -> tuple[int, int]:
    path = folder / "image_2" / f"{frame}.png"
    if not path.exists():
        return _USUAL_PICTURE
    with explained(f"cannot read {path}"), Image.open(path) as picture:
        return picture.size


def _boxes(values: np.ndarray, to_sweep: np.ndarray) -> np.ndarray:
    """KITTI gives the middle of a box's floor in the camera's frame, where y points down."""
    height, width, length, x, y, z, turn = values[:, 7:].T
    centres = (to_sweep @ [x, y - height / 2, z, np.ones_like(x)])[:3]
    ahead = to_sweep[:2, [0, 2]] @ [np.cos(turn), -np.sin(turn)]
    yaw = np.arctan2(ahead[1], ahead[0])
    return np.column_stack([*centres, length, width, height, yaw]).astype(np.float32)


def _difficulties(values: np.ndarray) -> np.ndarray:
    truncation, occlusion, pixels = values[:, :1], values[:, 1:2], values[:, 6:7] - values[:, 4:5]
    too_hard = (
        (truncation > _MOST_TRUNCATION) | (occlusion > _MOST_OCCLUSION) | (pixels <= LEAST_PIXELS)
    )
    return too_hard.sum(1)
