import numpy as np
import pytest

from edge3d import Error
from edge3d.cli import main
from edge3d.tasks.segment import shape_iou
from edge3d_train import data
from edge3d_train.checkpoint import Checkpoint
from support.datasets import write_class_folders

POINTS = np.array([[0, 0, 1], [np.nan, 0, 0], [2, 0, 1], [0, 2, 1], [2, 2, 3]])
PARTS = np.array([10, 7, 2, -1, 10])
TABLE = np.column_stack([POINTS, PARTS])
ROWS = "\n".join(" ".join(map(str, row)) for row in TABLE) + "\n"
PLY = "ply\nformat ascii 1.0\nelement vertex 5\n{}end_header\n".format(
    "".join(f"property float {name}\n" for name in ("x", "y", "z", "scalar_Label"))
)


def load(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (root / name).write_bytes(content.encode())
        else:
            np.save(root / name, content)
    return data.load(root, with_parts=True)


@pytest.mark.parametrize(
    "files",
    [
        {"a.npy": TABLE},
        {"train/a.txt": ROWS},
        {"a.csv": "x,y,z,part\n" + ROWS.replace(" ", ",")},
        {"a.ply": PLY + ROWS},
        {"a.npy": POINTS, "a.seg": "\ufeff10\r\n7\r\n2.0\r\n-1\r\n1.000e+01\r\n\r\n"},
    ],
)
def test_each_way_to_save_parts_gives_the_same_data(tmp_path, files):
    for found in (load(tmp_path, files), data.load(tmp_path, with_parts=True)):  # Then the cache.
        assert found.part_names() == ["part 2", "part 10"]
        np.testing.assert_array_equal(found.parts, [[1, 0, -1, 1]])
        np.testing.assert_array_equal(np.diff(found.clouds[0], axis=0)[0], [2, 0, 0])


def test_words_categories_and_a_test_set_with_fewer_parts(tmp_path):
    files = {"bar stool/a.npy": POINTS, "bar stool/a.seg": "seat\nleg\nleg\nfuß\nseat"}
    whole = load(tmp_path / "all", files | {"lamp/a.npy": TABLE})
    names = ["bar stool fuß", "bar stool leg", "bar stool seat", "lamp 2", "lamp 10"]
    assert whole.part_names() == names
    assert data.load(tmp_path / "all").parts is None
    few = load(tmp_path / "few", {"lamp/a.npy": TABLE[[0, 3, 4]]}).with_parts_named(names)
    assert (few.labels[0], few.parts_of(1), list(few.parts[0])) == (1, range(3, 5), [4, -1, 4])
    with pytest.raises(Error, match="does not know the parts lamp 10"):
        whole.with_parts_named(names[:-1])


def test_relabelling_is_noticed(tmp_path):
    load(tmp_path, {"a.npy": POINTS, "a.seg": "a\n" * 5})
    assert load(tmp_path, {"a.seg": "bb\n" * 5}).part_names() == ["part bb"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.npy": POINTS}, "no part for each point"),
        ({"a.npy": np.tile(TABLE, 2)}, "no part for each point"),
        ({"a.npy": TABLE / 4}, "whole numbers"),
        ({"a.npy": -abs(TABLE)}, "no labelled point"),
        ({"a.npy": POINTS, "a.seg": "1\n2\n"}, "has 2 lines"),
        ({"a.npy": POINTS, "a.seg": "left leg\n" * 5}, "one word"),
        ({"train/a.npy": TABLE, "lamp/train/a.npy": TABLE}, "cannot tell the class"),
    ],
)
def test_doubtful_parts_are_refused(tmp_path, files, message):
    with pytest.raises(Error, match=message):
        load(tmp_path, files)


def test_unlabelled_points_are_not_scored():
    assert shape_iou(np.array([0, -1, 1]), np.eye(2)[[0, 0, 1]], range(2)) == 1


def test_training_tells_the_model_each_category(tmp_path):
    for path in write_class_folders(tmp_path / "data", 2, 1).rglob("*.npy"):
        cloud = np.load(path)[:100]
        np.save(path, np.column_stack([cloud, cloud[:, 2] > 0.6 * cloud[:, 2].max()]))
    command = "train fastpointnn-seg-narrow-scans --epochs 2 --set model.width=0.25"
    assert main([*command.split(), "--data", str(tmp_path / "data"), "-o", str(tmp_path)]) == 0
    model = Checkpoint.load(tmp_path).model()
    assert model.categories == ["chair", "table"]
    assert model.network.category.weight[1:].any(1).all()
