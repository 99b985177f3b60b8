import numpy as np
import pytest

from edge3d import ops
from edge3d.checking.inputs import chair
from edge3d.io.clouds import pad_clouds
from support.clouds import HARD_CLOUDS, random_clouds


@np.errstate(over="ignore", invalid="ignore")
def naive(cloud, most):
    is_present = np.isfinite(cloud).all(1)
    suspects = min(most, (is_present.sum() - 1) // 3)
    ordered = np.sort(cloud[is_present], axis=0)
    x, y, z = (cloud - (ordered[suspects] / 2 + ordered[-1 - suspects] / 2)).T
    squared = (x * x + y * y) + z * z
    falling = np.sort(squared[is_present])[::-1]
    ends = [falling[i + 1] for i in range(suspects) if falling[i] > 4 * falling[i + 1] > 0]
    return np.where((is_present & (squared <= min(ends, default=np.inf)))[:, None], cloud, np.nan)


@pytest.mark.parametrize("most", [1, 16, 31])
def test_hard_clouds_and_heavy_tails(everywhere, most):
    rng = np.random.default_rng(most)
    tails = [rng.standard_t(rng.uniform(0.5, 4), (count, 3)) for count in (4, 5, 9, 33, 70, 400)]
    tails.append(np.sort(tails[-1], axis=0))
    clouds = pad_clouds([*HARD_CLOUDS.values(), *tails])
    np.testing.assert_array_equal(ops.drop_strays(clouds, most), [naive(x, most) for x in clouds])


def test_strays_go_and_a_thin_part_stays(everywhere):
    mast = np.linspace([0.2, 0.2, 0.9], [0.2, 0.2, 3], 12)
    whole = np.concatenate([chair(300, np.random.default_rng(0)), mast]).astype(np.float32)
    strays = np.float32([[9, 0, 0], [9, 0.1, 0], [0, -30, 4], [1e6, 1e6, 0]])
    (kept,) = ops.drop_strays(np.concatenate([strays, whole])[None])
    assert np.isnan(kept[:4]).all()
    np.testing.assert_array_equal(kept[4:], whole)


def test_a_point_at_the_edge_of_being_a_stray_is_judged_as_the_contract_says():
    """The vector kernel's shortcut must never keep one."""
    box = np.sign(random_clouds(200)) * np.float32([1, 0.2, 0.1])
    clouds = np.stack([[*box, [x, 0, 0]] for x in np.linspace(1.9, 2.2, 60)]).astype(np.float32)
    kept = ops.drop_strays(clouds)
    np.testing.assert_array_equal(kept, [naive(x, 16) for x in clouds])
    assert 0 < np.isnan(kept[:, -1, 0]).sum() < 60


def test_a_cloud_with_no_point_stays_absent(everywhere):
    assert np.isnan(ops.drop_strays(np.full((1, 5, 3), np.inf))).all()


def test_the_outermost_points_all_in_every_32nd_row(on_every_kernel):
    """As from a lidar with 32 beams. They then tell a warp's lanes nothing of each other."""
    cloud = random_clouds(8000).reshape(-1, 32, 3)
    cloud[:, :3] *= np.linspace(8, 30, len(cloud), dtype=np.float32)[:, None, None] ** 2
    cloud = cloud.reshape(-1, 3)
    cloud[:4] = [[5e4, 0, 0], [0, -6e4, 0], [0, 0, 7e4], [3e5, 3e5, 0]]
    np.testing.assert_array_equal(ops.drop_strays(cloud[None])[0], naive(cloud, 16))
