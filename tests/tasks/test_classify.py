import numpy as np
import pytest

from edge3d.tasks.classify import calibration_error


def test_calibration_error_weighs_each_bins_gap():
    confidences = np.array([1.0, 1.0, 1.0, 1.0, 0.5, 0.5])
    is_right = np.array([True, True, True, False, True, True])
    assert calibration_error(confidences, is_right) == pytest.approx(4 / 6 * 0.25 + 2 / 6 * 0.5)
    assert calibration_error(np.full(4, 0.75), is_right[:4]) == 0
