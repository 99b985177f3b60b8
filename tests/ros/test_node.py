"""`edge3d ros` in a process of its own, over real DDS."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from edge3d import pretrained
from support import graphs, ros, stated_models

pytestmark = pytest.mark.xdist_group("ros")


def scenario(name, plan=""):
    return ros.run(Path(__file__).with_name("scenarios.py"), name, plan)


@pytest.fixture(autouse=True, scope="module")
def needs_ros():
    if obstacle := ros.obstacle():
        pytest.skip(obstacle)


def shipped(name, folder):
    return graphs.saved_plan(onnx.load(pretrained.path_of(name)), folder, int1=True)


def test_a_detector_gives_the_engines_boxes_skips_bad_frames_and_ends_cleanly(tmp_path):
    seen = scenario("detector", shipped("bevnet-binary-kitti", tmp_path))
    assert seen["expected"] and seen["header"] == [3, 7, "lidar"]
    np.testing.assert_allclose(seen["boxes"], seen["expected"], atol=1e-6)
    assert 2 not in seen["answered"] and seen["answered"] == sorted(seen["answered"])
    counts = [seen["status"][f"frames {x}"] for x in ("answered", "dropped", "refused")]
    assert all(counts) and sum(counts) == seen["status"]["frames received"]
    status, log = seen["end"]
    assert status == 0 and "Skipped a frame" in log and "Traceback" not in log


def test_a_segmenter_gets_its_field_and_category_and_labels_the_cloud(tmp_path):
    seen = scenario("segmenter", stated_models.saved_segmenter(tmp_path / "engine.plan"))
    cloud = np.delete(seen["cloud"], 7, axis=0)
    cloud[:, 3] = np.floor(cloud[:, 3]) / 255
    np.testing.assert_allclose(seen["x"], cloud[:, 0], atol=1e-6)
    assert seen["labels"] == stated_models.point_scores(cloud, 1).argmax(1).tolist()


def test_a_classifier_names_the_object(tmp_path):
    seen = scenario("classifier", shipped("lightnet-binary-modelnet10", tmp_path))
    assert seen["text"].split()[0] == seen["expected"]


def test_vision_messages():
    seen = scenario("vision_messages")
    assert seen["box"] == pytest.approx([1, 2, 3, 4, 5, 6, 0.5, 0.75**0.5])
    assert seen["names"] == [["Van", 0.75], ["mug", 0.75], ["cup", 0.25]]
