import numpy as np
import onnx
import pytest
import torch

import edge3d
from edge3d import pretrained
from edge3d.checking.street import street
from edge3d.tasks.detect.boxes import Detections, contains, overlaps, turned
from edge3d.tasks.detect.sweeps import detect
from edge3d_train.checkpoint import Checkpoint
from support import graphs

NAME = "bevnet-binary-kitti"
STREET, CARS = street(60_000, np.random.default_rng(0))

pytestmark = pytest.mark.xdist_group("detector")


@pytest.fixture(scope="module")
def engine():
    return graphs.engine_of(onnx.load(pretrained.path_of(NAME)), "native", int1=True)


@pytest.fixture(scope="module")
def sweep(shared):
    return edge3d.read_points(shared / "data/kitti/training/velodyne/000025.bin")


def assert_same(found, expected):
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)


def test_it_finds_the_cars_ahead_and_behind(engine):
    found = detect(engine, STREET).above(0.5)
    near = CARS[np.hypot(*CARS[:, :2].T) < 20]
    assert near[:, 0].min() < -5 and near[:, 0].max() > 5
    assert all(contains(car, found.boxes[:, :3]).sum() == 1 for car in near)
    assert np.median(overlaps(near[:, None], found.boxes)[1].max(1)) > 0.7
    assert {engine.labels[x] for x in found.labels} == {"Car"}


@torch.no_grad()
def test_its_boxes_are_its_checkpoints(engine):
    outputs = Checkpoint.load(NAME).model()(torch.from_numpy(STREET)[None])
    expected = Detections.of(*(x[0].numpy() for x in outputs))
    assert_same(detect(engine, STREET).above(0.3), expected.above(0.3))


@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
def test_the_other_back_ends_give_the_same_boxes(engine, backend):
    other = graphs.engine_of(onnx.load(pretrained.path_of(NAME)), int1=True, backend=backend)
    assert_same(detect(other, STREET).above(0.3), detect(engine, STREET).above(0.3))


@pytest.mark.parametrize(("angle", "mirror"), [(0, -1), (np.pi, 1), (np.pi / 2, 1), (0.7, -1)])
def test_confident_boxes_turn_and_mirror_with_the_sweep(engine, sweep, angle, mirror):
    expected = detect(engine, sweep).above(0.8)
    boxes = turned(expected.boxes * [1, mirror, 1, 1, 1, 1, mirror], angle)
    boxes[:, 6] += angle
    found = detect(engine, turned(sweep * [1, mirror, 1], angle)).above(0.4)
    shared = overlaps(boxes[:, None], found.boxes)[1]
    assert len(boxes) and (shared.max(1) > 0.5).all()
    np.testing.assert_array_equal(found.labels[shared.argmax(1)], expected.labels)


@pytest.mark.parametrize(
    "points", [np.zeros((0, 3)), np.full((5, 3), np.nan), np.full((1, 3), 500.0)]
)
def test_a_sweep_with_nothing_in_it_gives_unused_rows(engine, points):
    outputs = engine.run({"points": points[None]})
    assert list(outputs) == ["boxes", "scores", "labels", "overflow"]
    assert not any(x.any() for x in outputs.values())
    assert not len(detect(engine, points).boxes)


def test_two_million_points_and_a_batch_of_unequal_sweeps(engine):
    beyond = np.random.default_rng(0).uniform(75, 90, (2_000_000, 3)).astype(np.float32)
    outputs = engine.run({"points": [STREET, np.concatenate([beyond, STREET]), STREET[:3]]})
    assert (np.diff(outputs["scores"]) <= 0).all() and outputs["scores"][2].max() < 0.5
    np.testing.assert_allclose(outputs["boxes"][1], outputs["boxes"][0], atol=1e-4)
