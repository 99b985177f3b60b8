import numpy as np
import pytest

from edge3d.tasks.detect.average_precision import average_precisions
from edge3d.tasks.detect.boxes import Detections, contains, overlaps
from edge3d.tasks.detect.scene import Camera, Scene

CAR = np.array([0, 0, 0, 4, 2, 1.5, 0])
# It looks along x, and a car 20 m away is 58 pixels tall.
CAMERA = Camera(
    np.array([[600, -700, 0, 0], [180, 0, -700, 0], [1, 0, 0, 0]]), (1200, 360), np.zeros((0, 4))
)


def cars_at(*places):
    return np.array([[x, y, *CAR[2:]] for x, y in places]).reshape(-1, 7)


def scored(truth, found, names=None, difficulties=None, camera=None):
    names = np.array(names or ["Car"] * len(truth))
    scene = Scene(
        np.zeros((0, 3)), truth, names, np.array(difficulties or [0] * len(truth)), camera
    )
    detections = Detections(found, np.linspace(0.9, 0.1, len(found)), np.zeros(len(found), int))
    return {x.difficulty: x for x in average_precisions([scene], [detections], ["car", "bus"])}


@pytest.mark.parametrize(
    ("change", "bev", "in_3d"),
    [
        ([0, 0, 0, 0, 0, 0, 0], 1, 1),
        ([0, 0, 0, 0, 0, 0, np.pi], 1, 1),
        ([0, 0, 0, 0, 0, 0, np.pi / 2], 1 / 3, 1 / 3),
        ([2, 0, 0.75, 0, 0, 0, 0], 1 / 3, 1 / 7),
        ([0, 0, 0, -2, -1, 0, 0.1], 1 / 4, 1 / 4),
        ([0, 2, 0, 0, 0, 0, 0], 0, 0),
    ],
)
def test_known_overlaps(change, bev, in_3d):
    np.testing.assert_allclose(overlaps(CAR, CAR + change), (bev, in_3d), atol=1e-12)


def test_overlaps_agree_with_counting_points():
    rng = np.random.default_rng(0)
    points = rng.uniform([-4, -4, -2], [4, 4, 2], (100_000, 3))
    for pair in rng.uniform([-1, -1, -0.5, 2, 1, 1, -4], [1, 1, 0.5, 5, 3, 3, 4], (8, 2, 7)):
        first, second = (contains(box, points) for box in pair)
        counted = (first & second).sum() / (first | second).sum()
        assert overlaps(*pair)[1] == pytest.approx(counted, abs=0.02)


@pytest.mark.parametrize("count", [1, 20, 40, 41, 97])
def test_a_perfect_detector_scores_one_however_few_the_objects(count):
    cars = cars_at(*[(5 * i, 0) for i in range(count)])
    assert scored(cars, cars)["all"].in_3d == 1
    assert scored(cars, cars[:0])["all"].in_3d == 0


def test_misses_duplicates_and_false_alarms_cost_what_the_definition_says():
    truth = cars_at((10, 0), (20, 0), (30, 0), (40, 0))
    found = cars_at((10, 0), (10.1, 0), (20, 0), (25, 9), (30, 0))
    found[4, 2] += 0.5  # Right only from above.
    result = scored(truth, found)["all"]
    assert (result.bev, result.in_3d) == pytest.approx(((1 + 2 / 3 + 3 / 5) / 4, (1 + 2 / 3) / 4))


def test_vans_hard_objects_and_distant_boxes_count_for_nothing():
    truth = cars_at((20, 5), (20, -5), (20, 0))
    found = cars_at((20, 5), (20, -5), (35, 0), (20, 0))  # The third is 32 pixels tall.
    results = scored(truth, found, ["Van", "Car", "Car"], [0, 2, 0], CAMERA)
    assert {name: (x.objects, x.bev) for name, x in results.items()} == {
        "easy": (1, 1),
        "moderate": (1, 0.5),
        "hard": (2, pytest.approx((1 + 2 / 3) / 2)),
    }
