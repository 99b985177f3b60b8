import numpy as np
import pytest

from edge3d import Error, ops
from edge3d.io.clouds import pad_clouds
from edge3d.ops import native
from edge3d.ops.binary_conv import pack_words
from support.clouds import HARD_CLOUDS, random_clouds

CORNER, CELL, SLICE_HEIGHT = (-0.7, -0.3, -0.9), 0.2, 0.04


def naive(clouds, shape, margin=0):
    grids = np.zeros((len(clouds), shape[2], *shape[:2]), np.float32)
    with np.errstate(all="ignore"):
        cells = np.floor((clouds - np.float32(CORNER)) / np.float32([CELL, CELL, SLICE_HEIGHT]))
    unused = np.array([margin, margin, 0])
    item, point = np.nonzero(((cells >= unused) & (cells < shape - unused)).all(-1))
    x, y, z = cells[item, point].astype(int).T
    grids[item, z, x, y] = 1
    return grids


def clouds_to_mark():
    """Hard ones, random ones, and one whose points all lie on the faces of cells."""
    steps = np.random.default_rng(0).integers(-1, (9, 7, 47), (300, 3))
    on_faces = CORNER + steps * [CELL, CELL, SLICE_HEIGHT]
    return pad_clouds([*HARD_CLOUDS.values(), *random_clouds(2, 1100), on_faces])


@pytest.mark.parametrize(("shape", "margin"), [((7, 5, 45), 0), ((7, 5, 45), 1), ((1, 1, 1), 0)])
def test_each_point_in_range_marks_its_cell(everywhere, shape, margin):
    clouds = clouds_to_mark()
    grids = ops.birds_eye(clouds, CORNER, shape, CELL, SLICE_HEIGHT, margin)
    np.testing.assert_array_equal(grids, naive(clouds, shape, margin))


@pytest.mark.parametrize(("slices", "margin"), [(32, 0), (45, 1)])
def test_bits_are_the_packed_slices(on_every_kernel, slices, margin):
    clouds = clouds_to_mark()
    grid = {"corner": list(CORNER), "shape": [7, 5, slices], "margin": margin}
    grid |= {"cell": CELL, "slice_height": SLICE_HEIGHT}
    (bits,) = native.kernel("BirdsEyeBits", grid).run_numpy(clouds)
    expected = np.moveaxis(naive(clouds, (7, 5, slices), margin), 1, -1)
    assert 0 < expected.mean() < 0.5
    np.testing.assert_array_equal(bits, pack_words(expected > 0))


def test_a_long_cloud_is_shared_out_without_losing_a_point():
    cloud = np.random.default_rng(0).uniform(-1, (15, 11, 1), (1, 30_000, 3)).astype(np.float32)
    cloud = np.repeat(cloud, 10, axis=1)
    actual = ops.birds_eye(cloud, CORNER, (70, 50, 45), CELL, SLICE_HEIGHT)
    np.testing.assert_array_equal(actual, naive(cloud, (70, 50, 45)))
    assert actual.sum() > 15_000


@pytest.mark.parametrize(
    ("corner", "shape", "cell", "message"),
    [
        ((0, 0), (4, 4, 4), 1, "need x, y and z"),
        ((0, 0, 1e31), (4, 4, 4), 1, "corner is out of range"),
        ((0, 0, 0), (4, 0, 4), 1, "positive whole number"),
        ((0, 0, 0), (30_000, 30_000, 32), 1, r"at most 2\^30 cells"),
        ((0, 0, 0), (4, 4, 4), 0, "cell is out of range"),
    ],
)
def test_refusals(corner, shape, cell, message):
    with pytest.raises(Error, match=message):
        ops.birds_eye(np.zeros((1, 5, 3)), corner, shape, cell, 1)
