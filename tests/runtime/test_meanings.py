"""Inputs that state their fields or their categories."""

import dataclasses

import numpy as np
import pytest

from edge3d import Error
from edge3d.manifest import Port, with_meanings
from edge3d.tasks.feeding import as_batch, fields_of
from edge3d.tasks.segment import segment
from support import stated_models

CLOUD = np.random.default_rng(0).random((30, 4))


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_category_is_a_name_an_index_or_left_out(one_hot):
    engine = stated_models.segmenter(one_hot)
    points = CLOUD.T[None]
    for given, index in [("mug", 1), (["Lamp"], 2), ([0], 0), (None, -1)]:
        feeds = {"points": points} | ({} if given is None else {"category": given})
        expected = stated_models.point_scores(CLOUD, index).T[None]
        np.testing.assert_allclose(engine.run(feeds)["scores"], expected, atol=1e-5)
    np.testing.assert_allclose(engine(points), expected, atol=1e-5)
    for given, message in [("sofa", "one of: chair, mug, lamp"), ([3], "from 0 to 2")]:
        with pytest.raises(Error, match=message):
            engine.run({"points": points, "category": given})


@pytest.mark.parametrize("count", [30, stated_models.PARTS])
def test_plain_scores_segment_a_channel_first_cloud_with_a_field(count):
    found = segment(stated_models.segmenter(), CLOUD[:count], "mug")
    expected = stated_models.point_scores(CLOUD[:count], 1)
    np.testing.assert_allclose(found.scores[found.nearest], expected, atol=1e-5)
    np.testing.assert_array_equal(found.labels, expected.argmax(1))


def test_each_input_gets_its_own_fields():
    ports = [Port("pos", "float32", ["b", "n", 3]), Port("x", "float32", ["b", 2, "n"])]
    ports = with_meanings(ports, {"pos": "xyz", "x": ["intensity", "z"]})
    assert fields_of(ports) == ["intensity"]
    feeds = as_batch(ports, [CLOUD])
    np.testing.assert_allclose(feeds["pos"][0], CLOUD[:, :3])
    np.testing.assert_allclose(feeds["x"][0], CLOUD[:, [3, 2]].T)
    with pytest.raises(Error, match="takes x, y, z, intensity of each point"):
        as_batch(ports, [CLOUD[:, :3]])


def test_meanings_that_do_not_fit_are_refused():
    cloud, row = Port("cloud", "float32", ["b", "n", 4]), Port("row", "float32", ["b", 3])
    for stated, message in [
        ({"fields": {"cloud": "xyz"}}, "each of its channels"),
        ({"fields": {"other": "xyz"}}, "no input 'other'"),
        ({"categories": {"row": "ab"}}, "one-hot row of 2"),
        ({"categories": {"row": "abc"}, "defaults": {"row": 3}}, "the default of row"),
    ]:
        with pytest.raises(Error, match=message):
            with_meanings([cloud, row], **stated)
    with pytest.raises(Error, match="each of its channels"):
        with_meanings([dataclasses.replace(cloud, layout="BCN")], {"cloud": "xyzi"})
