import numpy as np

from edge3d.tasks.corruptions import corrupted
from support import networks

(CLOUD,) = networks.objects(500)


def test_five_strays_lie_well_outside_the_cloud():
    (found,) = corrupted([CLOUD], "strays")
    distances = np.linalg.norm(found - CLOUD.mean(0), axis=1)
    radii = distances[500:] / distances[:500].max()
    assert len(radii) == 5 and np.all((radii >= 2.5) & (radii <= 12))


def test_each_cloud_gets_its_own_heading_and_keeps_its_shape():
    one, other = corrupted([CLOUD, CLOUD], "heading")
    assert not np.allclose(one, other)
    np.testing.assert_array_equal(one[:, 2], CLOUD[:, 2])
    np.testing.assert_allclose(one @ one.T, CLOUD @ CLOUD.T, atol=1e-6)


def test_the_far_side_is_hidden():
    line = np.linspace([0, 0, 0], [1, 1, 0], 10, dtype=np.float32)
    for seen in corrupted([line] * 8, "hidden"):
        assert np.array_equal(seen, line[:6]) or np.array_equal(seen, line[4:])
