import numpy as np
import pytest

from edge3d import ops
from edge3d.tasks.detect.boxes import contains


def naive(boxes, scores, k, margin):
    holds = np.array([contains(box, boxes[:, :3], margin) for box in boxes])
    kept = []
    for row in np.argsort(-scores, kind="stable"):
        if scores[row] > 0 and not (holds | holds.T)[row, kept].any():
            kept.append(row)
    unused = [0] * k
    return (kept + unused)[:k], ([*scores[kept], *unused])[:k]


@pytest.mark.parametrize(("count", "k"), [(75, 10), (40, 45), (1, 2)])
def test_ties_unused_rows_and_capacity(everywhere, count, k):
    rng = np.random.default_rng(count)
    boxes = rng.uniform([-5, -5, -1, 0, 0, 0, -4], [5, 5, 1, 6, 3, 3, 4], (2, count, 7))
    boxes = boxes.astype(np.float32)
    scores = rng.integers(-1, 9, (2, count)).astype(np.float32)
    scores[:, 3::11], boxes[:, 5::13, 0] = np.nan, np.nan
    indices, kept = ops.distinct_boxes(boxes, scores, k, margin=0.25)
    for item in range(2):
        expected = naive(boxes[item], scores[item], k, 0.25)
        np.testing.assert_array_equal([indices[item], kept[item]], expected)
