"""Files of each released format version still open and give the scores they gave then.

They hold untrained networks. Never write them again: add a folder for a new version.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

import edge3d
from edge3d_train.checkpoint import Checkpoint

SAVED = sorted(Path(__file__).parent.glob("v*/*.pt"))
pytestmark = pytest.mark.parametrize("saved", SAVED, ids=lambda x: f"{x.parent.name}-{x.stem}")


def check(saved, labels, scores_of):
    expected = np.load(saved.with_name("expected.npz"))
    assert list(labels) == list("abcdefg")
    np.testing.assert_allclose(scores_of(expected["points"]), expected[saved.stem], atol=2e-3)


def check_engine(saved, path):
    engine = edge3d.Engine(path)
    check(saved, engine.labels, lambda points: engine.run({"points": points})["scores"])
    (points,) = engine.manifest.inputs
    assert engine.task == ("segment" if "seg" in saved.stem else "classify")
    assert (points.layout, points.absent_rows_safe) == ("BNC", True)


@torch.no_grad()
def test_checkpoint(saved):
    checkpoint = Checkpoint.load(saved)
    model = checkpoint.model().double()

    def scores_of(points):
        outputs = model(torch.from_numpy(points).double())
        return outputs[model.output_names.index("scores")] if type(outputs) is tuple else outputs

    check(saved, checkpoint.labels, scores_of)


def test_model(saved, tmp_path):
    plan = tmp_path / "engine.plan"
    edge3d.build(saved.with_suffix(".onnx"), plan, int1="binary" in saved.stem)
    check_engine(saved, plan)


def test_engine(saved):
    check_engine(saved, saved.with_suffix(".plan"))
