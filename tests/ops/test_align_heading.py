import numpy as np
import pytest

from edge3d import Error, ops
from edge3d.checking.inputs import chair, random_object
from edge3d.io.clouds import pad_clouds
from edge3d.ops import native
from support.clouds import HARD_CLOUDS, random_clouds

CHAIR = chair(500, np.random.default_rng(0))


def turned(cloud, degrees):
    cos, sin = np.round([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], 12)
    return cloud @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def centred(cloud):
    return cloud - (cloud.min(0) / 2 + cloud.max(0) / 2)


def footprint(cloud):
    return np.ptp(cloud[:, :2], axis=0).prod()


CLOUDS = pad_clouds(
    [
        *HARD_CLOUDS.values(),
        *(turned(CHAIR, degrees) for degrees in (0, 31, 100, 225, 320)),
        *(turned(CHAIR, 20) * scale for scale in (1e-30, 3e38 / np.abs(CHAIR).max() / 2)),
        np.full((1, 3), np.inf),
    ]
)[:, :1499].astype(np.float32)
# The other tests give this result its meaning.
ALIGNED = ops.align_heading(CLOUDS, 4).reshape(len(CLOUDS), 4, -1, 3)


@pytest.mark.parametrize("turns", [1, 2, 4])
def test_every_device_gives_the_same_floats(everywhere, turns):
    rows = slice(None, None, turns)
    expected = np.concatenate(ALIGNED[rows, :: 4 // turns])
    np.testing.assert_array_equal(ops.align_heading(CLOUDS[rows], turns), expected)


def test_a_sample_of_absent_rows_rules_out_no_heading():
    cloud = np.random.default_rng(0).uniform(-1, 1, (1, 1024, 3)).astype(np.float32)
    cloud[..., 0] = 3 * cloud[..., 0] + 2 * cloud[..., 1]
    cloud[:, ::8] = np.nan  # The rows that the CPU's kernel samples.
    with native.forced_variant("small"):
        expected = ops.align_heading(cloud)
    np.testing.assert_array_equal(ops.align_heading(cloud), expected)


def test_absent_rows_stay_absent_and_change_no_others():
    for cloud, aligned in zip(CLOUDS, ALIGNED[:, 0], strict=True):
        is_present = np.isfinite(cloud).all(1)
        assert np.isnan(aligned[~is_present]).all() and np.isfinite(aligned[is_present]).all()
        if is_present.any():
            alone = ops.align_heading(cloud[None, is_present])[0]
            np.testing.assert_array_equal(aligned[is_present], alone)


def test_further_turns_are_anticlockwise_quarters():
    first, *others = ops.align_heading(random_clouds(1, 50), 4)
    np.testing.assert_array_equal(others, [turned(first, degrees) for degrees in (90, 180, 270)])


def test_the_heading_is_forgotten_and_the_shape_kept():
    poses = ops.align_heading([turned(CHAIR, degrees) for degrees in range(0, 360, 7)])
    assert np.abs(poses - poses[0]).max() < 0.02 * np.ptp(CHAIR[:, 0])
    lengths = np.linalg.norm(poses - poses[:, :1], axis=2)
    assert np.abs(lengths - np.linalg.norm(CHAIR - CHAIR[0], axis=1)).max() < 1e-6
    assert poses[0, :, :2].sum() > 0


def test_the_rectangle_is_close_to_the_smallest():
    rng = np.random.default_rng(0)
    for _ in range(20):
        cloud = turned(random_object(200, rng), rng.uniform(0, 360))
        least = min(footprint(turned(cloud, x)) for x in np.arange(0, 90, 0.25))
        assert footprint(ops.align_heading(cloud[None])[0]) < 1.05 * least


def test_a_long_shape_lies_along_x():
    (aligned,) = ops.align_heading(turned(CHAIR * [1, 4, 1], 17)[None])
    assert np.ptp(aligned[:, 0]) > 3 * np.ptp(aligned[:, 1])


@pytest.mark.parametrize("offset", [0.5, 2**22 + 0.5])
def test_cells_take_an_exact_quarter_turn_even_far_away(offset):
    cells = np.argwhere(ops.voxelize(CHAIR[None])[0, 0])
    (aligned,) = ops.align_heading(cells[None] + offset)
    assert any(np.array_equal(aligned, turned(centred(cells), x)) for x in (0, 90, 180, 270))


def test_a_near_tie_does_not_turn_a_cloud():
    corners = np.float32([[2, 1, 0], [-2, 1, 0], [-2, -1, 0], [2, -1, 0]])
    nearly, askew = (turned(corners, degrees).astype(np.float32) for degrees in (0.5, 2))
    aligned = ops.align_heading([nearly, askew])
    np.testing.assert_array_equal(aligned[0], nearly)
    np.testing.assert_allclose(aligned[1], corners, atol=0.01)


def test_three_turns_are_refused():
    with pytest.raises(Error, match="1, 2 or 4"):
        ops.align_heading(CHAIR[None], 3)
