"""Point networks that take more than x, y and z, and the data sets that have it."""

import dataclasses

import h5py
import numpy as np
import pytest
import torch

from edge3d import Error
from edge3d.io.fields import NORMALS
from edge3d_train import data
from edge3d_train.augment import Augmentation
from edge3d_train.checkpoint import Checkpoint
from edge3d_train.models import Recognizer
from edge3d_train.recipe import ModelSettings, Recipe, load_recipe
from support import networks

SETTINGS = ModelSettings("fastpointnn", width=1 / 8, fields=("intensity",))
RNG = np.random.default_rng(0)


def with_heights(clouds):
    """Each point's field is its own z, which tells whether it stayed with its point."""
    return torch.from_numpy(np.concatenate([clouds, clouds[..., 2:]], 2))


@pytest.mark.parametrize(("network", "votes"), [("fastpointnn", 4), ("fastpointnn-seg-narrow", 1)])
@torch.no_grad()
def test_fields_stay_with_their_points_through_the_preprocessing(network, votes):
    model = Recognizer(dataclasses.replace(SETTINGS, network=network), ["a 1", "a 2"]).eval()
    model.votes, seen = votes, []
    model.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].numpy()))
    model(with_heights(networks.objects(1500, 300)))
    assert len(seen[0]) == 2 * votes
    for cloud in seen[0]:
        assert np.corrcoef(cloud[np.isfinite(cloud[:, 0]), 2:].T)[0, 1] > 1 - 1e-6


@torch.no_grad()
def test_fine_tuning_can_add_a_field_which_starts_with_no_effect():
    plain = dataclasses.replace(SETTINGS, fields=())
    first = Recognizer(plain, ["a", "b"]).eval()
    start = Checkpoint(Recipe(model=plain), ["a", "b"], first.state_dict(), 1, None, {})
    points = with_heights(networks.objects(200, 90))
    tuned = start.model_for(SETTINGS, ["a", "b"]).eval()
    torch.testing.assert_close(tuned(points), first(points[..., :3]))


def test_normals_stay_normal_under_mirrors_turns_and_stretches():
    torch.manual_seed(0)
    plane = torch.randn(8, 2, 3)
    normals = torch.linalg.cross(plane[:, 0], plane[:, 1])[:, None].expand(-1, 2, -1)
    points = torch.cat([plane, torch.ones(8, 2, 1), normals], 2)
    columns = ModelSettings(align_heading=False, fields=("ring", *NORMALS)).normal_columns
    moved, _ = Augmentation("xy", 360, stretch=1.0).apply(points, columns)
    assert (moved[..., :3] * moved[..., 4:]).sum(2).abs().max() < 1e-5
    assert (moved[..., 3] == 1).all() and moved[..., 4:].norm(dim=2).min() > 0.999


@pytest.mark.parametrize(
    ("setting", "message"),
    [('["x"]', "without x, y and z"), (str([*NORMALS]), "align_heading"), ("[3]", "of type str")],
)
def test_wrong_fields_are_refused(setting, message):
    with pytest.raises(Error, match=message):
        load_recipe("fastpointnn-sydney", [f"model.fields={setting}"])


def test_sydneys_intensity_is_the_same_from_the_pack_and_the_files(shared):
    pack = data.load(shared / "data/sydney.npz", fields=["intensity"])
    files = data.load(shared / "data/samples/sydney-urban-objects-dataset", fields=["intensity"])
    stored = {cloud[:, 3].tobytes() for cloud in pack.clouds}
    assert all(cloud[:, 3].tobytes() in stored for cloud in files.clouds)
    with pytest.raises(Error, match="has no red"):
        data.load(shared / "data/sydney.npz", fields=["red"])


def test_hdf5_sets(tmp_path):
    clouds = RNG.random((3, 20, 3), np.float32)

    def write(*names):
        for name in names:
            with h5py.File(tmp_path / f"{name}.h5", "w") as file:
                file.update(data=clouds, normal=clouds, label=np.uint8([[1], [0], [1]]))

    write("training_objectdataset", "test_objectdataset", "test_objectdataset_augmentedrot")
    with pytest.raises(Error, match="several variants"):
        data.load(tmp_path)
    scans = data.load(tmp_path / "test_objectdataset.h5")
    assert (len(scans.training_part()), len(scans.test_part()), scans.class_names[1]) == (
        3,
        3,
        "bin",
    )

    write("ply_data_train0", "ply_data_train1", "ply_data_test0")
    (tmp_path / "shape_names.txt").write_bytes(b"airplane\r\nnight stand\r\n")
    models = data.load(tmp_path / "ply_data_train0.h5", fields=["normal_z"])
    assert (len(models.training_part()), models.class_names) == (6, ["airplane", "night stand"])
    np.testing.assert_array_equal(models.clouds[0][:, 2:], clouds[0][:, [1, 1]])
