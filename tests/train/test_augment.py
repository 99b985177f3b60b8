import numpy as np
import pytest
import torch

from edge3d_train.augment import Augmentation
from edge3d_train.batches import Clouds


@pytest.fixture
def spheres():
    torch.manual_seed(0)
    return torch.nn.functional.normalize(torch.randn(40, 3000, 3), dim=2)


def test_quarter_turns_and_mirrors_keep_cells_on_cells():
    torch.manual_seed(0)
    moved, _ = Augmentation(mirror="x", turns=4).apply(torch.tensor([[[1.5, 2.5, 7]]] * 200))
    wanted = {
        (x * a, y * b, 7) for x, y in [(1.5, 2.5), (2.5, 1.5)] for a in (1, -1) for b in (1, -1)
    }
    assert set(map(tuple, moved[:, 0].tolist())) == wanted


def test_hiding_takes_one_side_away(spheres):
    points, kept = Augmentation(hide_share=1, hide_most=0.5).apply(spheres)
    assert torch.equal(points.isfinite().all(2), kept)
    lost = 1 - kept.float().mean(1)
    assert 0.25 < lost.mean() < 0.42 and lost.max() < 0.7
    # What is left of a sphere has its centre of mass that far from the middle, level with it.
    centres = points.nanmean(1)
    torch.testing.assert_close(centres[:, :2].norm(dim=1), lost, atol=0.06, rtol=0)
    assert centres[:, 2].abs().max() < 0.06


def test_a_scan_sees_the_near_half_and_none_of_the_inside(spheres):
    spheres[:, :300] *= 0.3
    points, kept = Augmentation(scan_share=1).apply(spheres)
    assert kept[:, :300].float().mean() < 0.05 and 0.4 < kept[:, 300:].float().mean() < 0.6
    assert (points.nanmean(1).norm(dim=1) > 0.4).all()


def test_strays_are_off_the_object_and_have_no_target(spheres):
    points, on_object = Augmentation(stray_share=1).apply(spheres + 5)
    radii = (points - 5).norm(dim=2)
    assert 2 < (~on_object).sum() / len(spheres) < 6
    assert radii[~on_object].min() > 0.9 and 2.5 < radii.max() < 3.3
    torch.testing.assert_close(points[on_object], (spheres + 5)[on_object])


def test_noise_follows_a_clouds_size(spheres):
    points, _ = Augmentation(noise=0.02).apply(1000 * spheres)
    assert 10 < (points - 1000 * spheres).std((1, 2)).max() < 21


def test_no_cloud_is_left_empty_and_each_point_knows_its_source():
    torch.manual_seed(0)
    clouds = [np.random.default_rng(n).random((n, 3), np.float32) for n in (1, 2, 50)]
    harsh = Augmentation(thin_share=1, thin_to=0.001, hide_share=1, scan_share=1, shuffle=True)
    drawn = Clouds(clouds, torch.device("cpu")).draw(np.tile([0, 1, 2], 30), harsh)
    assert drawn.on_object.any(1).all()
    everything = torch.from_numpy(np.concatenate(clouds))
    assert torch.equal(drawn.points[drawn.on_object], everything[drawn.sources[drawn.on_object]])
