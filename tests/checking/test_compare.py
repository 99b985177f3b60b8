import numpy as np
import pytest

from edge3d.checking.compare import compare


@pytest.mark.parametrize(
    ("flipped", "score_error", "passes"), [(1, 1e-6, True), (40, 1e-6, False), (0, 1e-3, False)]
)
def test_a_tied_label_may_flip_but_no_score_may_move(flipped, score_error, passes):
    labels, scores = np.zeros((1, 2048), np.int64), np.ones((1, 2048, 2), np.float32)
    actual = [labels + (np.arange(2048) < flipped), scores + score_error]
    check = compare(
        lambda _: actual, lambda _: [labels, scores], [{"x": scores}], is_exact=True, fp16=False
    )
    assert check.passed == passes
