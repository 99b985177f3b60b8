import numpy as np
import pytest

from edge3d import ops
from edge3d.tasks.detect.boxes import in_box_frame


def naive(points, box, k, margin):
    with np.errstate(invalid="ignore"):
        local = in_box_frame(points, box)
    inside = local[(np.abs(local) < box[3:6] / 2 + margin).all(1)]
    chosen = inside[np.arange(k) * len(inside) // k] if len(inside) else np.zeros((k, 3))
    return chosen, len(inside)


@pytest.mark.parametrize(("count", "box_count"), [(601, 5), (45, 66), (1, 1)])
def test_full_sparse_and_empty_boxes(everywhere, count, box_count):
    rng = np.random.default_rng(count)
    points = rng.integers(-8, 9, (2, count, 3)).astype(np.float32) / 2
    points[:, 7::9, 0], points[:, 8::20, 1] = np.nan, np.inf
    boxes = rng.uniform([-4] * 3 + [0] * 3 + [-4], [4] * 3 + [7] * 3 + [4], (2, box_count, 7))
    boxes = boxes.astype(np.float32)
    boxes[0, 0] = 0, 0, 0, 3, 2, 5, 0  # Its faces pass through points.
    boxes[0, 1:2, 0], boxes[0, 2:3, 3], boxes[0, 3:4, 6] = 1e30, np.inf, np.nan
    gathered, counts = ops.points_in_boxes(points, boxes, 12, margin=0.5)
    for item, row in np.ndindex(2, box_count):
        expected, found = naive(points[item], boxes[item, row], 12, 0.5)
        assert counts[item, row] == found
        np.testing.assert_array_equal(gathered[item, row], expected)


def test_a_long_cloud_is_shared_out_in_order():
    points = np.random.default_rng(0).integers(-8, 9, (1, 40_001, 3)).astype(np.float32)
    boxes = np.float32([[[0, 0, 0, 3, 2, 5, 0], [8, 8, 8, 0, 0, 0, 0]]])
    gathered, counts = ops.points_in_boxes(points, boxes, 20, margin=0.5)
    for row, box in enumerate(boxes[0]):
        expected, found = naive(points[0], box, 20, 0.5)
        assert counts[0, row] == found > 0
        np.testing.assert_array_equal(gathered[0, row], expected)
