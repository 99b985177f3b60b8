import numpy as np
import pytest

from edge3d import Error, read_points
from edge3d.checking.street import street
from edge3d.tasks.detect.ground import check_sweep

SWEEP = street(10_000, np.random.default_rng(0))[0].astype(float)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (SWEEP * 100, "in metres"),
        (SWEEP / 1000, "in metres"),
        (SWEEP / 0.3048, "If the sweep is in metres"),
        (np.add(SWEEP, [0, 0, 1.2]), "--sensor-height 0.5"),
        (np.add(SWEEP, [5e5, 4e6, 30]), "sensor's frame"),
        (SWEEP[:, [0, 2, 1]], "y upright"),
    ],
)
def test_a_sweep_in_another_frame_gets_its_remedy(points, message):
    with pytest.raises(Error, match=message):
        check_sweep(points, 1.73)


def test_real_sweeps_pass_even_beside_sunken_ground(shared):
    frames = [f"data/kitti/training/velodyne/{number:06}.bin" for number in (0, 1, 33)]
    for name in [*frames, "formats/lidar/nuscenes_lidar_top.pcd.bin"]:
        points = read_points(shared / name)
        check_sweep(points, 1.73)
        with pytest.raises(Error, match="ground"):
            check_sweep(points, 0.8)
