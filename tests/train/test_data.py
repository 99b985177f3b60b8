import numpy as np
import pytest

from edge3d import Error
from edge3d.metrics import classification_scores, shape_iou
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
