import numpy as np
import pytest

from edge3d import Error
from edge3d.tasks.classify import classification_scores
from edge3d.tasks.segment import shape_iou
from edge3d_train import data
from edge3d_train.data import folders
from support.datasets import write_class_folders


def test_a_folder_is_read_once_until_a_file_changes(tmp_path, monkeypatch):
    first = data.load(write_class_folders(tmp_path, 2, 1))
    assert (first.class_names, len(first.training_part()), len(first.test_part())) == (
        ["chair", "table"],
        4,
        2,
    )
    with monkeypatch.context() as patch:
        patch.setattr(folders, "read_points", None)
        np.testing.assert_array_equal(data.load(tmp_path).clouds, first.clouds)
    np.save(tmp_path / "chair/test/0.npy", np.eye(3))
    assert len(data.load(tmp_path).test_part().clouds[0]) == 3


def test_folders_that_leave_the_split_in_doubt(tmp_path):
    with pytest.raises(Error, match="holds no clouds"):
        data.load(tmp_path)
    np.save(write_class_folders(tmp_path, 1, 1) / "chair/loose.npy", np.eye(3))
    with pytest.raises(Error, match="is in no split"):
        data.load(tmp_path)


def write_unsplit(root, classes=("bed", "__background__")):
    for name in classes:
        (root / name).mkdir(parents=True)
        np.save(root / name / "0.npy", np.eye(3))
    return root


def test_files_that_may_have_been_trained_on_are_no_test(tmp_path):
    unsplit = data.load(write_unsplit(tmp_path / "shapes"))
    assert len(unsplit.training_part()) == len(unsplit.for_scoring(held_out=True)) == 2
    with pytest.raises(Error, match="may have been trained on"):
        unsplit.for_scoring()
    with pytest.raises(Error, match="no test split"):
        data.load(write_unsplit(tmp_path / "train")).for_scoring(held_out=True)
    test = data.load(write_unsplit(tmp_path / "Test"))
    assert len(test.for_scoring()) == 2
    with pytest.raises(Error, match="no training split"):
        test.training_part()


def test_no_class_and_no_file_is_left_out(tmp_path):
    write_unsplit(tmp_path, ["bed", "__background__", "__MACOSX/bed", ".git"])
    assert data.load(tmp_path).class_names == ["__background__", "bed"]
    with pytest.raises(Error, match="cannot tell the class"):
        data.load(write_unsplit(tmp_path, ["bed/train/more"]))


POINTS = np.random.default_rng(0).random((4, 3, 5), np.float32)
SPLIT = np.array(["train", "test", "train", "train"])
PARTS = {"part_labels": np.tile([[0], [2]], (2, 5)), "part_offsets": [0, 2, 3]}


def load_pack(folder, **changes):
    arrays = {"points": POINTS, "labels": [0, 1, 0, 1], "class_names": ["a", "é"], "split": SPLIT}
    np.savez(folder / "pack.npz", **{k: x for k, x in (arrays | changes).items() if x is not None})
    return data.load(folder / "pack.npz")


@pytest.mark.parametrize(
    "changes",
    [
        {"split": SPLIT.astype("S"), "class_names": [b"a", "é".encode()]},
        {"split": ["Train", "TEST ", "val", "training"]},
        {"points": POINTS.swapaxes(1, 2)},
        {"points": POINTS.astype(np.float64)},
        {"labels": [[0.0], [1.0], [0.0], [1.0]]},
    ],
)
def test_a_pack_as_people_save_it(tmp_path, changes):
    np.testing.assert_equal(vars(load_pack(tmp_path, **changes)), vars(load_pack(tmp_path)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"split": SPLIT[:3]}, r"`split` has shape \[3\], not \[4\]"),
        ({"split": [0, 1, 0, 0]}, "neither train nor test"),
        ({"split": None}, "no `split`"),
        ({"fold": [0, 1, 0, 1]}, "both `split` and `fold`"),
        ({"labels": [1, 2, 1, 2]}, "from 0 to 1"),
        ({"labels": [0, 0.5, 0, 1]}, "whole numbers"),
        ({"labels": np.eye(4, 2)}, "`labels` has shape"),
        ({"points": np.ones((4, 5, 6))}, "`points` has shape"),
        ({"points": np.ones((9, 3)), "offsets": [0, 2, 4, 6, 8]}, "ends at 8"),
        ({"points": np.ones((8, 3)), "offsets": [2, 4, 6, 8]}, "start at 0"),
        ({"points": None, "voxels": np.ones((4, 32, 32, 32), np.uint8)}, "packbits"),
        (PARTS | {"part_labels": np.zeros((4, 5))}, "shape 1 has a part"),
        (PARTS | {"part_labels": np.zeros((4, 4))}, "one entry for each point"),
    ],
)
def test_a_pack_that_does_not_add_up(tmp_path, changes, message):
    with pytest.raises(Error, match=message):
        load_pack(tmp_path, **changes)


def test_a_pack_keeps_parts_beside_folds_and_detail_in_map_coordinates(tmp_path):
    far = POINTS.astype(np.float64) + 5e6
    dataset = load_pack(tmp_path, points=far, split=None, fold=[0, 1, 0, 1], **PARTS)
    assert dataset.test_part(1).parts[0].tolist() == [2] * 5
    np.testing.assert_allclose(np.ptp(dataset.clouds, axis=1), np.ptp(POINTS, axis=2), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "classes", "train", "test"),
    [
        ("modelnet10_voxels.npz", 10, 3991, 908),
        ("modelnet10_points.npz", 10, 3991, 908),
        ("samples/ModelNet40", 2, 4, 4),
    ],
)
def test_modelnet(shared, name, classes, train, test):
    dataset = data.load(shared / "data" / name)
    assert (len(dataset.class_names), len(dataset.training_part()), len(dataset.test_part())) == (
        classes,
        train,
        test,
    )
    assert np.any(np.diff(dataset.clouds[0][:, 0]) < 0) or "voxels" in name


@pytest.mark.parametrize(
    ("name", "classes", "fold", "rest"),
    [("sydney.npz", 14, 155, 433), ("samples/sydney-urban-objects-dataset", 3, 3, 9)],
)
def test_sydney(shared, name, classes, fold, rest):
    dataset = data.load(shared / "data" / name)
    assert (len(dataset.class_names), len(dataset.test_part(1)), len(dataset.training_part(1))) == (
        classes,
        fold,
        rest,
    )
    with pytest.raises(Error, match="--fold"):
        dataset.test_part()


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("shapenet_part_test.npz", "table"),
        ("samples/shapenetcore_partanno_segmentation_benchmark_v0_normal", "table"),
        ("samples/shapenetcore_partanno_segmentation_benchmark_v0", "chair"),
    ],
)
def test_shapenet_is_z_up_with_each_points_own_part(shared, name, category):
    dataset = data.load(shared / "data" / name)
    assert len(dataset.part_names()) == 50
    label = dataset.class_names.index(category)
    row = dataset.labels.tolist().index(label)
    heights, parts, own = dataset.clouds[row][:, 2], dataset.parts[row], dataset.parts_of(label)
    assert set(parts) <= set(own)
    # The first part is a table's top or a chair's back.
    assert heights[parts == own[0]].mean() > heights[parts != own[0]].mean() + 0.1


def test_classification_scores():
    scores = classification_scores(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]), "abc")
    assert (scores.accuracy, scores.mean_class_accuracy) == (0.75, pytest.approx(5 / 6))
    assert scores.weighted_f1 == pytest.approx((3 * 0.8 + 2 / 3) / 4)


def test_iou_is_over_the_categorys_own_parts():
    scores = np.eye(5)[[2, 2, 3, 3]] + [9, 0, 0, 0, 0]
    assert shape_iou(np.array([2, 2, 2, 3]), scores, range(2, 5)) == pytest.approx(
        (2 / 3 + 1 / 2 + 1) / 3
    )
